package vault

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"trailctl/internal/safeparquet"
)

// A decodedGroup is the rows of one row group.
type decodedGroup struct {
	number, columns int
	rows            []entry
}

// read returns the rows that claim a place in a block. Rows are found by their run
// and seq, and columns by their names, so a file that another program has
// rewritten, with a row more or less, still yields the blocks that were left alone.
func (f *rowFile) read(b *Block, sealed bool) (entries []entry, err error) {
	defer recoverAs(&err)
	columns := slices.DeleteFunc(columnsOf(b.Run().Format(), b.Segment.Kind), func(c column) bool { return !sealed && c.name == "sealed" })
	places, err := findColumns(f.Schema(), columns)
	if err != nil {
		return nil, err
	}
	run, first, end := int64(b.Run().Number), b.First(), b.First()+b.Entries
	hasRun := slices.ContainsFunc(columns, func(c column) bool { return c.name == runColumn })
	inBlock := func(e *entry) bool { return first <= e.Seq && e.Seq < end && (!hasRun || e.Run == run) }
	rowsLeft, bytesLeft := segmentLimits.GroupRows, segmentLimits.GroupBytes
	for i, group := range f.RowGroups() {
		if f.excludes(i, seqColumn, first, end) || hasRun && f.excludes(i, runColumn, run, run+1) {
			continue
		}
		if rowsLeft -= group.NumRows(); rowsLeft < 0 {
			return nil, safeparquet.ErrTooLarge
		}
		f.mu.Lock()
		decoded := f.decoded
		f.mu.Unlock()
		if decoded.rows == nil || decoded.number != i || decoded.columns != len(columns) {
			decoded = decodedGroup{i, len(columns), nil}
			if decoded.rows, err = f.decode(i, columns, places, &bytesLeft); err != nil {
				return nil, err
			}
		}
		own := 0
		for j := range decoded.rows {
			if inBlock(&decoded.rows[j]) {
				own++
			}
		}
		if own == len(decoded.rows) && entries == nil {
			entries = decoded.rows // the usual case, which needs no copy
			continue
		}
		f.mu.Lock()
		f.decoded = decoded // the next run's rows are in it too
		f.mu.Unlock()
		for j := range decoded.rows {
			if inBlock(&decoded.rows[j]) {
				entries = append(entries, decoded.rows[j])
			}
		}
	}
	return entries, nil
}

// excludes reports whether a row group says that a column has no value from first up to end.
func (f *rowFile) excludes(group int, name string, first, end int64) bool {
	leaf, _ := f.Schema().Lookup(name)
	bounds := f.Metadata().RowGroups[group].Columns[leaf.ColumnIndex].MetaData.Statistics
	return len(bounds.MinValue) == 8 && len(bounds.MaxValue) == 8 &&
		(int64(binary.LittleEndian.Uint64(bounds.MinValue)) >= end || int64(binary.LittleEndian.Uint64(bounds.MaxValue)) < first)
}

func (f *rowFile) decode(group int, columns []column, places []int, bytesLeft *int64) ([]entry, error) {
	if err := f.Vet(group); err != nil {
		return nil, err
	}
	rows := make([]entry, f.RowGroups()[group].NumRows())
	for j, c := range columns {
		if err := readColumn(f.RowGroups()[group].ColumnChunks()[places[j]], c, rows, bytesLeft); err != nil {
			return nil, fmt.Errorf("column %s: %w", c.name, err)
		}
	}
	return rows, nil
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

// fits allows for a file that was rewritten by a program with no type for bytes of a fixed length.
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
