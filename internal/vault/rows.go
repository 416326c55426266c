package vault

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"

	"trailctl/internal/disk"
	"trailctl/internal/safeparquet"
	"trailctl/internal/trail"
)

// segmentLimits allow for a segment that was rewritten as one row group.
var segmentLimits = safeparquet.Limits{Footer: 1 << 20, GroupRows: trail.SegmentCalls + trail.BlockCalls, GroupBytes: 64 << 20}

// A rowFile reads a segment's Parquet file. Rows are found by their seq and
// columns by their names, so a file that another program has rewritten, with a
// row more or less, still yields the blocks that were left alone.
type rowFile struct {
	dir  *disk.Dir
	name string

	mu      sync.Mutex
	file    *os.File
	parquet *safeparquet.File
}

func (f *rowFile) open() (*safeparquet.File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.parquet != nil {
		return f.parquet, nil
	}
	file, size, err := f.dir.Read(f.name)
	if err != nil {
		return nil, err
	}
	f.parquet, err = safeparquet.Open(file, size, segmentLimits)
	if err != nil {
		file.Close()
		return nil, err
	}
	f.file = file
	return f.parquet, nil
}

func (f *rowFile) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file != nil {
		f.file.Close()
	}
	f.file, f.parquet = nil, nil
}

// read returns the rows whose seq is at least first and below end.
func (f *rowFile) read(first, end int64) (calls []call, err error) {
	defer func() {
		if cause := recover(); cause != nil { // the library trusts what a file says of itself
			err = fmt.Errorf("%v", cause)
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%s is lost", f.name)
		} else if err != nil {
			err = fmt.Errorf("%s cannot be read: %w", f.name, err)
		}
	}()
	file, err := f.open()
	if err != nil {
		return nil, err
	}
	places, err := findColumns(file.Schema())
	if err != nil {
		return nil, err
	}
	seq, _ := file.Schema().Lookup(seqColumn)
	rowsLeft, bytesLeft := segmentLimits.GroupRows, segmentLimits.GroupBytes
	for i, group := range file.RowGroups() {
		bounds := file.Metadata().RowGroups[i].Columns[seq.ColumnIndex].MetaData.Statistics
		if len(bounds.MinValue) == 8 && len(bounds.MaxValue) == 8 &&
			(int64(binary.LittleEndian.Uint64(bounds.MinValue)) >= end || int64(binary.LittleEndian.Uint64(bounds.MaxValue)) < first) {
			continue
		}
		if err := file.Vet(i); err != nil {
			return nil, err
		}
		if rowsLeft -= group.NumRows(); rowsLeft < 0 {
			return nil, safeparquet.ErrTooLarge
		}
		rows := make([]call, group.NumRows())
		for j, c := range columns() {
			if err := readColumn(group.ColumnChunks()[places[j]], c, rows, &bytesLeft); err != nil {
				return nil, fmt.Errorf("column %s: %w", c.name, err)
			}
		}
		rows = slices.DeleteFunc(rows, func(c call) bool { return c.Seq < first || c.Seq >= end })
		if calls == nil && len(rows) == cap(rows) {
			calls = rows
		} else {
			calls = append(calls, rows...)
		}
	}
	return calls, nil
}

// findColumns returns where a file keeps each of columns.
func findColumns(schema *parquet.Schema) ([]int, error) {
	var places []int
	for _, c := range columns() {
		leaf, found := schema.Lookup(c.name)
		if !found || leaf.MaxRepetitionLevel > 0 || !fits(leaf.Node.Type().Kind(), c.node.Type().Kind()) {
			return nil, fmt.Errorf("it has no column %s of the right type", c.name)
		}
		places = append(places, leaf.ColumnIndex)
	}
	return places, nil
}

// fits allows for programs that have no bytes of fixed length.
func fits(found, want parquet.Kind) bool {
	return found == want || found == parquet.ByteArray && want == parquet.FixedLenByteArray
}

func isNumber(node parquet.Node) bool { return node.Type().Kind() == parquet.Int64 }

func readColumn(chunk parquet.ColumnChunk, c column, rows []call, bytesLeft *int64) error {
	reader := parquet.NewColumnChunkValueReader(chunk)
	defer reader.Close()
	var values [256]parquet.Value
	for len(rows) > 0 {
		n, err := reader.ReadValues(values[:min(len(values), len(rows))])
		if err := detach(values[:n], bytesLeft); err != nil {
			return err
		}
		for i, value := range values[:n] {
			if !value.IsNull() {
				c.set(&rows[i], value)
			}
		}
		if rows = rows[n:]; len(rows) > 0 && errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}

// detach copies byte arrays out of the library's buffers, in one allocation.
// It counts them first, since a dictionary can repeat one long value in every row.
func detach(values []parquet.Value, bytesLeft *int64) error {
	size := 0
	for _, value := range values {
		if value.Kind() == parquet.ByteArray {
			size += len(value.ByteArray())
		}
	}
	if *bytesLeft -= int64(size); *bytesLeft < 0 {
		return safeparquet.ErrTooLarge
	}
	copies := make([]byte, 0, size)
	for i := 0; len(copies) < size; i++ {
		if values[i].Kind() == parquet.ByteArray {
			start := len(copies)
			copies = append(copies, values[i].ByteArray()...)
			values[i] = parquet.ByteArrayValue(copies[start:])
		}
	}
	return nil
}
