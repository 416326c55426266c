package vault

import (
	"bufio"
	"cmp"
	"io"

	"github.com/parquet-go/parquet-go"

	"trailctl/internal/event"
)

// A rowsWriter writes entries of one kind and format as Parquet.
type rowsWriter struct {
	columns []column
	buffer  *bufio.Writer
	parquet *parquet.GenericWriter[any] // written by column, so it has no row type
	values  []parquet.Value

	rows, inGroup int
}

func newRowsWriter(to io.Writer, format int, kind event.Kind) *rowsWriter {
	w := &rowsWriter{columns: columnsOf(format, kind), buffer: bufio.NewWriterSize(to, 256<<10)}
	options := []parquet.WriterOption{schemaOf(kind, w.columns), parquet.PageBufferSize(1 << 20), parquet.WriteBufferSize(0)}
	for _, c := range w.columns {
		if !isNumber(c.node) { // nobody searches a range of hashes, and bounds would swell the footer
			options = append(options, parquet.SkipPageBounds(c.name), parquet.SkipPageStatistics(c.name))
		}
	}
	w.parquet = parquet.NewGenericWriter[any](w.buffer, options...)
	return w
}

func (w *rowsWriter) add(entries []entry) error {
	w.rows, w.inGroup = w.rows+len(entries), w.inGroup+len(entries)
	for i, c := range w.columns {
		w.values = w.values[:0]
		optional := c.node.Optional()
		for j := range entries {
			value, defined := c.get(&entries[j]), 0
			if optional && !value.IsNull() {
				defined = 1
			}
			w.values = append(w.values, value.Level(0, defined, i))
		}
		if _, err := w.parquet.ColumnWriters()[i].WriteRowValues(w.values); err != nil {
			return err
		}
	}
	return nil
}

// endGroup ends a row group, which is what a reader reads at once.
func (w *rowsWriter) endGroup() error {
	w.inGroup = 0
	return w.parquet.Flush()
}

func (w *rowsWriter) close() error { return cmp.Or(w.parquet.Close(), w.buffer.Flush()) }
