package safeparquet

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
)

// A vetter holds the buffers that one Vet reuses, and what is left of its limits.
type vetter struct {
	chunk, page []byte
	rows, bytes int64
}

var (
	vetters = sync.Pool{New: func() any { return new(vetter) }}
	unzstd  = sync.OnceValues(func() (*zstd.Decoder, error) { return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true)) })
)

// plainDictionary is the encoding's old name, which DuckDB still writes.
const plainDictionary format.Encoding = 2

// Vet checks every size and count that the pages of a row group declare. Its columns must be flat.
func (f *File) Vet(group int) error {
	g := &f.Metadata().RowGroups[group]
	if g.NumRows < 0 || g.NumRows > f.limits.GroupRows {
		return ErrTooLarge
	}
	v := vetters.Get().(*vetter)
	defer vetters.Put(v)
	v.rows, v.bytes = g.NumRows, f.limits.GroupBytes
	for i, path := range f.Schema().Columns() {
		leaf, _ := f.Schema().Lookup(path...)
		if i >= len(g.Columns) || leaf.MaxRepetitionLevel > 0 {
			return errMalformed
		}
		meta := &g.Columns[i].MetaData
		if meta.TotalCompressedSize < 0 || meta.TotalCompressedSize > min(v.bytes, f.Size()) {
			return ErrTooLarge
		}
		start := cmp.Or(meta.DictionaryPageOffset, meta.DataPageOffset)
		if start < 0 || start > f.Size()-meta.TotalCompressedSize {
			return errMalformed
		}
		v.chunk = slices.Grow(v.chunk[:0], int(meta.TotalCompressedSize))[:meta.TotalCompressedSize]
		if _, err := f.ReadAt(v.chunk, start); err != nil {
			return err
		}
		// The library takes a column's codec from the first row group.
		codec := f.Metadata().RowGroups[0].Columns[i].MetaData.Codec
		if err := v.vetChunk(codec, leaf.MaxDefinitionLevel > 0); err != nil {
			return err
		}
	}
	return nil
}

func (v *vetter) vetChunk(codec format.CompressionCodec, optional bool) error {
	for rest := v.chunk; len(rest) > 0; {
		var header format.PageHeader
		var err error
		if rest, err = decodeHeader(rest, &header); err != nil {
			return err
		}
		stored, size := int(header.CompressedPageSize), int(header.UncompressedPageSize)
		if stored < 0 || stored > len(rest) || size < 0 {
			return errMalformed
		}
		v.bytes -= int64(max(stored, size))
		if v.bytes < 0 {
			return ErrTooLarge
		}
		if err := v.vetPage(&header, rest[:stored], codec, optional); err != nil {
			return err
		}
		rest = rest[stored:]
	}
	return nil
}

func (v *vetter) vetPage(h *format.PageHeader, data []byte, codec format.CompressionCodec, optional bool) (err error) {
	var levels []byte
	values, encoding := h.DictionaryPageHeader.V.NumValues, h.DictionaryPageHeader.V.Encoding
	switch h.Type {
	case format.DataPage:
		values, encoding = h.DataPageHeader.V.NumValues, h.DataPageHeader.V.Encoding
	case format.DataPageV2:
		page := &h.DataPageHeaderV2.V
		values, encoding = page.NumValues, page.Encoding
		skip, length := int64(page.RepetitionLevelsByteLength), int64(page.DefinitionLevelsByteLength)
		if skip < 0 || length < 0 || skip+length > int64(len(data)) || page.NumNulls < 0 {
			return errMalformed
		}
		levels, data = data[skip:][:length], data[skip+length:]
		if page.IsCompressed.Valid && !page.IsCompressed.V {
			codec = format.Uncompressed
		}
	}
	if values < 0 || int64(values) > v.rows {
		return ErrTooLarge
	}
	if data, err = v.decompress(data, codec, int(h.UncompressedPageSize)); err != nil {
		return err
	}
	if h.Type == format.DataPage && optional {
		if len(data) < 4 || h.DataPageHeader.V.DefinitionLevelEncoding != format.RLE {
			return errMalformed
		}
		length, rest := int64(binary.LittleEndian.Uint32(data)), data[4:]
		if length > int64(len(rest)) {
			return errMalformed
		}
		levels, data = rest[:length], rest[length:]
	}
	if h.Type == format.DictionaryPage && encoding == plainDictionary {
		encoding = format.Plain
	}
	return cmp.Or(vetRuns(levels, 1, values), vetValues(data, encoding, values))
}

func (v *vetter) decompress(data []byte, codec format.CompressionCodec, size int) ([]byte, error) {
	if codec == format.Uncompressed {
		return data, nil
	}
	v.page = slices.Grow(v.page[:0], size)
	switch codec {
	case format.Zstd:
		decoder, err := unzstd()
		if err != nil {
			return nil, err
		}
		return decoder.DecodeAll(data, v.page[:0:size])
	case format.Snappy:
		if n, err := snappy.DecodedLen(data); err != nil || n > size {
			return nil, errMalformed
		}
		return snappy.Decode(v.page[:size], data)
	}
	return nil, fmt.Errorf("it is compressed with %s, and only zstd and Snappy are read", codec)
}

func vetValues(data []byte, encoding format.Encoding, values int32) error {
	switch {
	case encoding == format.Plain || len(data) == 0:
		return nil
	case encoding == format.RLEDictionary || encoding == plainDictionary:
		return vetRuns(data[1:], int(data[0]), values)
	case encoding == format.RLE && len(data) >= 4: // booleans
		return vetRuns(data[4:], 1, values)
	case encoding == format.DeltaBinaryPacked || encoding == format.DeltaLengthByteArray:
		var count uint64
		for range 3 { // the block size, the miniblocks, and the count
			var n int
			if count, n = binary.Uvarint(data); n <= 0 {
				return errMalformed
			}
			data = data[n:]
		}
		if count > uint64(values) {
			return ErrTooLarge
		}
		return nil
	}
	return fmt.Errorf("its encoding %s is not read", encoding)
}

// vetRuns adds up the lengths of run-length encoded values. Writers pad the last run.
func vetRuns(data []byte, bits int, values int32) error {
	const padding = 4096
	left := uint64(values) + padding
	for len(data) > 0 {
		header, n := binary.Uvarint(data)
		count, size := header>>1, uint64(bits+7)/8
		if n <= 0 || count > left {
			return ErrTooLarge
		}
		if header&1 == 1 { // bit-packed, in groups of eight
			count, size = count*8, count*uint64(bits)
		}
		if count > left {
			return ErrTooLarge
		}
		if count == 0 {
			size = 0 // an empty run has no value
		}
		left, data = left-count, data[min(uint64(len(data)), uint64(n)+size):]
	}
	return nil
}
