// Package safeparquet vets a Parquet file before parquet-go reads it. That
// library allocates whatever a file declares, so a few hostile bytes could
// take all the memory there is. It can still panic, and its callers recover.
package safeparquet

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// Limits say how large a sound file can be.
type Limits struct {
	Footer     int64 // bytes
	GroupRows  int64 // rows in a row group
	GroupBytes int64 // bytes in a row group, stored or decompressed
}

// ErrTooLarge means that a file declares more than its Limits allow.
var ErrTooLarge = errors.New("it declares a size past the limit")

var errMalformed = errors.New("it is not well-formed Parquet")

// A File is a Parquet file whose footer is within its limits.
type File struct {
	*parquet.File
	limits Limits
}

// Open vets a file's footer and opens it. Call Vet before reading a row group.
func Open(r io.ReaderAt, size int64, limits Limits) (*File, error) {
	var tail [8]byte
	if size < 12 {
		return nil, errMalformed
	}
	if _, err := r.ReadAt(tail[:], size-8); err != nil {
		return nil, err
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	if string(tail[4:]) != "PAR1" || length > size-12 {
		return nil, errMalformed
	}
	if length > limits.Footer {
		return nil, ErrTooLarge
	}
	footer := make([]byte, length)
	if _, err := r.ReadAt(footer, size-8-length); err != nil {
		return nil, err
	}
	var outline format.FileMetaData
	if err := decode(new(thrift.CompactProtocol).NewReaderFromBytes(footer), len(footer), &outline); err != nil {
		return nil, err
	}
	for _, element := range outline.Schema {
		if int(element.NumChildren.V) > len(outline.Schema) || element.TypeLength.V > 256 || len(outline.Schema) > 1024 {
			return nil, ErrTooLarge
		}
	}
	file, err := parquet.OpenFile(r, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	return &File{file, limits}, nil
}
