package container

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"slices"
	"strings"
	"unicode"
)

var errBadCSV = errors.New("its CSV quotes do not match")

// A csvParser reads one record at a time, so that a bad one harms no other.
type csvParser struct {
	text   bytes.Reader
	buffer *bufio.Reader
	reader *csv.Reader
}

func (p *csvParser) parse(record []byte, comma rune) ([]string, error) {
	if len(record) > MaxFields && countCells(record, byte(comma)) > MaxFields {
		return nil, errTooWide
	}
	if p.reader == nil {
		p.buffer = bufio.NewReader(nil)
		p.reader = csv.NewReader(p.buffer)
		p.reader.FieldsPerRecord, p.reader.ReuseRecord = -1, true
	}
	p.text.Reset(record)
	p.buffer.Reset(&p.text)
	p.reader.Comma, p.reader.TrimLeadingSpace = comma, comma != '\t'
	return p.reader.Read()
}

func countCells(record []byte, comma byte) int {
	cells, quoted := 1, false
	for part := range bytes.SplitSeq(record, []byte(`"`)) {
		if !quoted {
			cells += bytes.Count(part, []byte{comma})
		}
		quoted = !quoted
	}
	return cells
}

// findHeader looks for a CSV header in the first lines, and returns where it
// ends. A line that names known fields is one wherever it stands, so a title may
// come first. With less to go by, the next line must be as wide.
func findHeader(b []byte, atEnd bool, isField func(string) bool) (*table, int) {
	const maxTitleLines = 20
	var parser csvParser
	var lines [][]byte
	for line := range bytes.Lines(b) {
		if len(lines) == maxTitleLines || startsObject(line) || startsArray(line) || !atEnd && line[len(line)-1] != '\n' {
			break
		}
		lines = append(lines, line)
	}
	var found *table
	var best, foundEnd, end int
	for i, line := range lines {
		end += len(line)
		for _, comma := range ",;\t|" {
			names, err := parser.parse(line, comma)
			if err != nil {
				continue
			}
			t := csvTable(names, comma)
			score := headerScore(t.columns, isField)
			last := i == len(lines)-1
			narrower := !last && bytes.Count(lines[i+1], []byte{byte(comma)}) < len(t.columns)-1
			if score == 1 && (i > 0 || last) || score <= 2 && narrower {
				continue
			}
			if score > best {
				found, best, foundEnd = t, score, end
			}
		}
		if best > 2 || bytes.Contains(line, []byte(`{"`)) { // no title holds JSON
			break
		}
	}
	return found, foundEnd
}

func csvTable(names []string, comma rune) *table {
	t := &table{format: "CSV", syntax: csvRow, comma: comma}
	for _, name := range names {
		name = strings.TrimSpace(name)
		lower := strings.ToLower(name)
		if base := strings.TrimPrefix(lower, "__mv_"); base == "_raw" || isSplunkOwn([]byte(base)) {
			name = lower
		}
		if name == "_raw" || name == "_time" {
			t.format = "Splunk CSV"
		}
		t.columns = append(t.columns, name)
	}
	return t
}

// headerScore is 0 for a line that is no header, 1 for one of unknown names, and more for each known name.
func headerScore(names []string, isField func(string) bool) int {
	known, plausible, filled := 0, 0, 0
	for _, name := range names {
		switch {
		case name == "":
			continue
		case name == "_raw":
			return len(names) + 3
		case name == "_time" || isField(name):
			known++
			plausible++
		case len(name) <= 64 && strings.Count(name, " ") <= 2 && !strings.ContainsAny(name, `="[,;`) && !unicode.IsDigit(rune(name[0])):
			plausible++
		}
		filled++
	}
	if filled < 2 || plausible < filled && known < 2 {
		return 0
	}
	return 1 + known
}

// csv takes each record. A line of JSON among them is taken as JSON.
func (s *splitter) csv(t *table) {
	s.notes.found(t.format)
	var strayQuoteEnd int64 // a stray quote reaches to this offset, so each line before it is a record by itself
	for s.err == nil && len(s.peek(2)) > 0 {
		s.mark()
		if bytes.HasPrefix(s.rest(), []byte(`{"`)) {
			s.entry()
			continue
		}
		line, ended := s.find(0, "\n")
		n := line
		if here := s.offset + int64(s.pos); here >= strayQuoteEnd && bytes.Count(s.rest()[:n], []byte(`"`))%2 == 1 {
			var how ending
			n, how = s.measure(func(b []byte, _ int, atEnd bool) (int, ending) { return recordEnd(b, byte(t.comma), atEnd) })
			// A quote that never closes is a stray one if a whole record follows. Otherwise the file is cut off.
			next, _, _ := bytes.Cut(s.rest()[line:], []byte("\n"))
			if how == open && (s.needsNewline || !t.isWhole(next)) || how == closed && s.recordMayGoOn(s.rest()[:n]) {
				s.cutOff(halfWritten)
				return
			}
			if how != closed {
				strayQuoteEnd, n = here+int64(n), line
			}
		} else if !ended && len(bytes.Trim(s.rest(), " \t\r\x1a")) == 0 { // 0x1a ends a DOS file
			return
		} else if !ended && (!t.isWhole(s.rest()) || s.recordMayGoOn(s.rest())) {
			s.cutOff(halfWritten)
			return
		}
		s.take(n, t)
	}
}

// recordMayGoOn reports whether a record is the last, and its writer may not have finished its last cell.
func (s *splitter) recordMayGoOn(record []byte) bool {
	return len(record) == len(s.rest()) && !bytes.HasSuffix(record, []byte("\n")) && (s.needsNewline || s.growing && !bytes.HasSuffix(record, []byte(`"`)))
}

// isWhole reports whether a line has all its cells, and no JSON left open in the
// last: a cut between two doubled quotes looks like the end of a cell.
func (t *table) isWhole(line []byte) bool {
	cells, err := new(csvParser).parse(line, t.comma)
	if err != nil || len(cells) < len(t.columns) {
		return false
	}
	if cells[len(cells)-1] == "" && t.columns[len(t.columns)-1] == "_raw" {
		return false
	}
	_, how := entryEnd([]byte(cells[len(cells)-1]), 0, true)
	return how != open
}

// recordEnd finds the end of a record that has line breaks inside quotes.
func recordEnd(b []byte, comma byte, atEnd bool) (int, ending) {
	quoted := false
	for i := range b {
		switch {
		case b[i] == '\n' && !quoted:
			return i + 1, closed
		case b[i] != '"':
		case !quoted:
			if i > 0 && b[i-1] != comma && b[i-1] != '"' && b[i-1] != ' ' {
				return i, torn
			}
			quoted = true
		case i+1 < len(b) && b[i+1] != '"' && b[i+1] != comma && b[i+1] != '\r' && b[i+1] != '\n':
			return bytes.LastIndexByte(b[:i], '\n') + 1, torn
		default:
			quoted = false
		}
	}
	if atEnd && !quoted {
		return len(b), closed
	}
	return len(b), open
}

func (o *Opener) csvRow(record []byte, t *table) error {
	record = bytes.TrimPrefix(record, []byte(byteOrderMark))
	if len(bytes.Trim(record, " \t\",;|")) == 0 {
		return nil
	}
	cells, err := o.csv.parse(record, t.comma)
	if errors.Is(err, errTooWide) {
		o.fail(err)
	}
	if err != nil {
		return errBadCSV
	}
	if slices.EqualFunc(cells, t.columns, strings.EqualFold) {
		return nil // the header again, where exports were joined
	}
	// One allocation holds the row's names and values.
	text := make([]byte, 0, len(record)+16*len(cells))
	keep := func(s string) []byte {
		text = append(text, s...)
		return text[len(text)-len(s) : len(text) : len(text)]
	}
	for i, cell := range cells {
		switch {
		case cell == "":
		case i >= len(t.columns) || t.columns[i] == "":
			o.push(Field{name: t.column(i), text: keep(cell)})
		case t.columns[i] == "_raw":
			o.push(Field{name: rawField, text: keep(cell)})
		case !strings.HasPrefix(t.columns[i], "__mv_"):
			// Splunk's exporttool writes source::NAME.
			if rest, ok := strings.CutPrefix(cell, t.columns[i]); ok && strings.HasPrefix(rest, "::") {
				cell = rest[2:]
			}
			o.push(Field{name: keep(t.columns[i]), text: keep(strings.TrimSpace(cell))})
		}
	}
	for i, cell := range cells[:min(len(cells), len(t.columns))] {
		if name, ok := strings.CutPrefix(t.columns[i], "__mv_"); ok && cell != "" {
			o.around = slices.DeleteFunc(o.around, func(f Field) bool { return string(f.name) == name })
			o.push(Field{name: keep(name), list: multivalue(cell)})
		}
	}
	o.startRow(false)
	o.row(0, payloadIsEvent)
	return nil
}

// multivalue reads $a$;$b$, in which $$ stands for a dollar sign.
func multivalue(cell string) (values [][]byte) {
	inside := false
	for i := 0; i < len(cell); i++ {
		switch last := len(values) - 1; {
		case !inside:
			if inside = cell[i] == '$'; inside {
				values = append(values, nil)
			}
		case cell[i] != '$':
			values[last] = append(values[last], cell[i])
		case strings.HasPrefix(cell[i:], "$$"):
			values[last], i = append(values[last], '$'), i+1
		default:
			inside = false
		}
	}
	return values
}
