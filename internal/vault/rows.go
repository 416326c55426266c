package vault

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/parquet-go/parquet-go"

	"trailctl/internal/safeparquet"
)

// readRows returns the rows whose seq is at least first and below end. Rows are
// found by their seq and columns by their names, so a file that another program
// has rewritten, with a row more or less, still yields the blocks that were left alone.
func (s *Segment) readRows(columns []column, first, end int64) ([]entry, error) {
	file, err := s.Run.vault.files.open(s.Run.vault.store, s.Name())
	var entries []entry
	if err == nil {
		defer file.release()
		entries, err = file.read(columns, first, end)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is lost", s.Name())
	} else if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", s.Name(), err)
	}
	return entries, nil
}

func (f *rowFile) read(columns []column, first, end int64) (entries []entry, err error) {
	defer recoverAs(&err)
	places, err := findColumns(f.Schema(), columns)
	if err != nil {
		return nil, err
	}
	seq, _ := f.Schema().Lookup(seqColumn)
	rowsLeft, bytesLeft := segmentLimits.GroupRows, segmentLimits.GroupBytes
	for i, group := range f.RowGroups() {
		bounds := f.Metadata().RowGroups[i].Columns[seq.ColumnIndex].MetaData.Statistics
		if len(bounds.MinValue) == 8 && len(bounds.MaxValue) == 8 &&
			(int64(binary.LittleEndian.Uint64(bounds.MinValue)) >= end || int64(binary.LittleEndian.Uint64(bounds.MaxValue)) < first) {
			continue
		}
		if err := f.Vet(i); err != nil {
			return nil, err
		}
		if rowsLeft -= group.NumRows(); rowsLeft < 0 {
			return nil, safeparquet.ErrTooLarge
		}
		rows := make([]entry, group.NumRows())
		for j, c := range columns {
			if err := readColumn(group.ColumnChunks()[places[j]], c, rows, &bytesLeft); err != nil {
				return nil, fmt.Errorf("column %s: %w", c.name, err)
			}
		}
		for i := range rows {
			if rows[i].Seq < first || rows[i].Seq >= end {
				rows = slices.DeleteFunc(rows, func(e entry) bool { return e.Seq < first || e.Seq >= end })
				break
			}
		}
		if entries == nil && len(rows) == cap(rows) {
			entries = rows
		} else {
			entries = append(entries, rows...)
		}
	}
	return entries, nil
}

// findColumns returns where a file keeps each of columns.
func findColumns(schema *parquet.Schema, columns []column) ([]int, error) {
	var places []int
	for _, c := range columns {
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

func readColumn(chunk parquet.ColumnChunk, c column, rows []entry, bytesLeft *int64) error {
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
