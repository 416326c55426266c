package output

import (
	"cmp"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"

	"trailctl/internal/terminal"
)

const (
	sampleRows  = 500 // held back to size the columns; a wider cell after them shifts only its own row
	widestAlign = 48
	hashLength  = 10
)

type tableEncoder struct {
	w        io.Writer
	headings []heading
	widths   []int
	held     [][]string
	sized    bool
	line     []byte
}

func newTableEncoder(w io.Writer, headings []heading) *tableEncoder {
	names := make([]string, len(headings))
	for i, h := range headings {
		names[i] = h.name
	}
	return &tableEncoder{w: w, headings: headings, widths: make([]int, len(headings)), held: [][]string{names}}
}

func (e *tableEncoder) write(cells []cell) error {
	row := make([]string, len(cells))
	for i, h := range e.headings {
		text := cmp.Or(plainText(h.kind, &cells[i]), "-")
		if h.kind == hashKind && len(text) > hashLength {
			text = strings.ToValidUTF8(text[:hashLength], "") + "…"
		}
		row[i] = terminal.Text(text)
	}
	e.held = append(e.held, row)
	if !e.sized && len(e.held) < sampleRows {
		return nil
	}
	return e.print()
}

func (e *tableEncoder) close() error { return e.print() }

func (e *tableEncoder) print() error {
	if !e.sized {
		for _, row := range e.held {
			for i, text := range row {
				e.widths[i] = max(e.widths[i], min(width(text), widestAlign))
			}
		}
		e.sized = true
	}
	e.line = e.line[:0]
	for _, row := range e.held {
		last := len(row) - 1
		for i, text := range row[:last] {
			e.line = append(e.line, text...)
			e.line = append(e.line, strings.Repeat(" ", 2+max(0, e.widths[i]-width(text)))...)
		}
		e.line = append(append(e.line, row[last]...), '\n')
	}
	e.held = e.held[:0]
	_, err := e.w.Write(e.line)
	return err
}

// width counts the columns of escaped text. That has no joined characters, so the slow runewidth.StringWidth is not needed.
func width(text string) (columns int) {
	for _, r := range text {
		if r < utf8.RuneSelf {
			columns++
		} else {
			columns += runewidth.RuneWidth(r)
		}
	}
	return columns
}
