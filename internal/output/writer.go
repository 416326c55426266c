package output

import (
	"errors"
	"fmt"
)

// ErrAbandoned says that every file of a Writer is a pipe whose reader has gone.
var ErrAbandoned = errors.New("nobody reads the output any more")

// A Writer streams rows to several files at once, each in its own format.
// Its memory does not grow with the table.
type Writer[R any] struct {
	columns  []Column[R]
	cells    []cell
	files    []*File
	encoders []encoder
}

// An encoder writes one format. The cells that it is given are reused.
type encoder interface {
	write([]cell) error
	close() error
}

// NewWriter starts a table in each of files.
func NewWriter[R any](columns []Column[R], files ...*File) (*Writer[R], error) {
	headings := make([]heading, len(columns))
	for i, column := range columns {
		headings[i] = column.heading
	}
	w := &Writer[R]{columns: columns, cells: make([]cell, len(columns)), files: files}
	for _, f := range files {
		e, err := newEncoder(f, headings)
		if err != nil {
			return nil, err
		}
		w.encoders = append(w.encoders, e)
	}
	return w, nil
}

func newEncoder(f *File, headings []heading) (encoder, error) {
	switch f.Format {
	case Table:
		return newTableEncoder(f, headings), nil
	case CSV:
		return newCSVEncoder(f, headings)
	case JSONL:
		return newJSONEncoder(f, headings), nil
	case Parquet:
		return newParquetEncoder(f, headings), nil
	case Arrow:
		return newArrowEncoder(f, headings)
	}
	return nil, fmt.Errorf("cannot write a table as %q", f.Format)
}

// Write adds one row, and does not keep it. It returns ErrAbandoned once more
// rows would serve nobody.
func (w *Writer[R]) Write(row *R) error {
	if len(w.files) == 0 {
		return nil
	}
	for i := range w.columns {
		w.columns[i].fill(row, &w.cells[i])
	}
	result := ErrAbandoned
	for i, e := range w.encoders {
		if w.files[i].abandoned {
			continue
		}
		if result = e.write(w.cells); result != nil {
			break
		}
	}
	return result
}

// Close ends the table in every file.
func (w *Writer[R]) Close() error {
	for _, e := range w.encoders {
		if err := e.close(); err != nil {
			return err
		}
	}
	return nil
}
