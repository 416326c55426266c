package safeparquet

import (
	"bytes"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// decode reads one Thrift value of at most size bytes. The library's two kinds
// of reader skip unknown fields differently, so use the one that it will use.
func decode[T any](r thrift.Reader, size int, into *T) error {
	if err := thrift.NewDecoder(&boundedReader{wire: r, items: size / 4}).Decode(into); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return nil
}

// decodeHeader reads a page's header, and returns what follows it.
func decodeHeader(data []byte, header *format.PageHeader) (rest []byte, err error) {
	stream := bytes.NewReader(data)
	err = decode(streamReader{new(thrift.CompactProtocol).NewReader(stream), stream}, len(data), header)
	return data[len(data)-stream.Len():], err
}

// A streamReader refuses a string that is longer than its stream.
type streamReader struct {
	wire
	stream *bytes.Reader
}

func (r streamReader) ReadBytes() ([]byte, error) {
	n, err := r.ReadLength()
	if err != nil || n > r.stream.Len() {
		return nil, io.ErrUnexpectedEOF
	}
	value := make([]byte, n)
	_, err = io.ReadFull(r.stream, value)
	return value, err
}

// A boundedReader refuses lists with more items than their data could hold, and nesting that would overflow the stack.
type boundedReader struct {
	wire
	items int // how many more list items there may be
	open  int // structs begun or announced, and not ended
}

// wire lets a thrift.Reader be embedded: a field named Reader would hide its Reader method.
type wire = thrift.Reader

const maxOpenStructs = 1 << 16

func (r *boundedReader) ReadField() (thrift.Field, error) {
	field, err := r.wire.ReadField()
	switch field.Type {
	case thrift.STOP:
		r.open--
	case thrift.STRUCT:
		r.open++
	}
	if r.open > maxOpenStructs || field.Type == thrift.SET || field.Type == thrift.MAP {
		return field, ErrTooLarge
	}
	return field, err
}

func (r *boundedReader) ReadList() (thrift.List, error) {
	list, err := r.wire.ReadList()
	if list.Type == thrift.STRUCT {
		r.open += int(list.Size)
	}
	r.items -= int(list.Size)
	if r.items < 0 || r.open > maxOpenStructs || list.Type == thrift.LIST || list.Type == thrift.SET || list.Type == thrift.MAP {
		return list, ErrTooLarge
	}
	return list, err
}
