// Package report turns findings and their summary into evidence to hand over:
// a terminal report, tables for other tools, an HTML page and a JSON summary.
//
// Findings stream through a Writer, so memory does not grow with their number.
package report

import (
	"errors"
	"os"
	"time"

	"trailctl/internal/output"
	"trailctl/reconcile"
)

// Formats lists the formats of a report. The first is the default.
var Formats = []output.Format{output.Table, output.CSV, output.JSONL, output.Parquet, output.Arrow, output.HTML}

// A Writer writes one check's report to several files, each in its own format.
type Writer struct {
	table     *output.Writer[reconcile.Finding]
	documents []document
	current   reconcile.Finding // saves an allocation for each finding
}

// A document is a report for people. It lists only so many findings, and says what it leaves out.
type document interface {
	add(*reconcile.Finding) error
	finish(reconcile.Summary) error
}

// NewWriter starts a report in each of files. All says that intact calls will be added too.
func NewWriter(files []*output.File, all bool) (*Writer, error) {
	w := new(Writer)
	var tables []*output.File
	for _, f := range files {
		switch f.Format {
		case output.Table:
			width := lineWidth
			if f.Stdout {
				width = widthOf(os.Stdout)
			}
			w.documents = append(w.documents, newText(f, paletteFor(f.Terminal), width, all))
		case output.HTML:
			w.documents = append(w.documents, newPage(f))
		default:
			tables = append(tables, f)
		}
	}
	var err error
	w.table, err = output.NewWriter(columns(time.Now()), tables...)
	return w, err
}

// Add reports one finding. A closed pipe is no error, because the check must still reach its result.
func (w *Writer) Add(f reconcile.Finding) error {
	w.current = f
	for _, d := range w.documents {
		if err := d.add(&w.current); err != nil {
			return err
		}
	}
	if err := w.table.Write(&w.current); !errors.Is(err, output.ErrAbandoned) {
		return err
	}
	return nil
}

// Finish completes the report in every file.
func (w *Writer) Finish(s reconcile.Summary) error {
	for _, d := range w.documents {
		if err := d.finish(s); err != nil {
			return err
		}
	}
	return w.table.Close()
}
