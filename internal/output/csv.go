package output

import (
	"encoding/csv"
	"io"
	"strings"
	"unicode/utf8"

	"trailctl/internal/terminal"
)

type csvEncoder struct {
	w        *csv.Writer
	headings []heading
	record   []string
}

func newCSVEncoder(w io.Writer, headings []heading) (*csvEncoder, error) {
	e := &csvEncoder{w: csv.NewWriter(w), headings: headings}
	for _, h := range headings {
		e.record = append(e.record, h.name)
	}
	return e, e.w.Write(e.record)
}

func (e *csvEncoder) write(cells []cell) error {
	for i, h := range e.headings {
		e.record[i] = plainText(h.kind, &cells[i])
		switch h.kind {
		case textKind, hashKind:
			e.record[i] = defuse(escapeControls(e.record[i]))
		case textsKind, changesKind:
			e.record[i] = defuse(e.record[i])
		}
	}
	return e.w.Write(e.record)
}

func (e *csvEncoder) close() error {
	e.w.Flush()
	return e.w.Error()
}

// escapeControls makes s safe for a terminal, but keeps the newlines, which CSV quotes.
func escapeControls(s string) string {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			lines := strings.Split(s[i:], "\n")
			for j, line := range lines {
				lines[j] = terminal.Text(line)
			}
			return s[:i] + strings.Join(lines, "\n")
		}
	}
	return s
}

// defuse puts an apostrophe wherever a spreadsheet could see a formula start.
// Where its list separator is a semicolon, it also starts a cell after each
// semicolon and newline, quoted or not.
func defuse(s string) string {
	if !startsFormula(s) && strings.IndexByte(s, ';') < 0 && strings.IndexByte(s, '\n') < 0 {
		return s
	}
	var b strings.Builder
	for s != "" {
		if startsFormula(s) {
			b.WriteByte('\'')
		}
		end := strings.IndexAny(s, ";\n") + 1
		if end == 0 {
			end = len(s)
		}
		b.WriteString(s[:end])
		s = s[end:]
	}
	return b.String()
}

func startsFormula(s string) bool {
	for s != "" && (s[0] == ' ' || s[0] == '"') {
		s = s[1:]
	}
	switch first, _ := utf8.DecodeRuneInString(s); first {
	case '=', '+', '-', '@', '＝', '＋', '－', '＠':
		return true
	}
	return false
}
