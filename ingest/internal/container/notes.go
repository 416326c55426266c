package container

import "fmt"

// Notes are what the containers say of themselves.
type Notes struct {
	Format     string
	Columns    []string // of the first row
	Previews   int64    // interim rows
	Rows       int64    // final rows
	Incomplete Remarks
	Warnings   Remarks

	numbered bool // some row had an offset
	ended    bool // some row was marked as the last, and none with an offset came after it
	warned   bool // Splunk sent a warning
	answered bool // Splunk sent results, if only empty ones
}

// Add appends the notes on a later stretch of the same stream.
func (n *Notes) Add(later Notes) {
	n.found(later.Format)
	if n.Columns == nil {
		n.Columns = later.Columns
	}
	n.Previews += later.Previews
	n.Rows += later.Rows
	n.Incomplete.Join(later.Incomplete)
	n.Warnings.Join(later.Warnings)
	n.numbered = n.numbered || later.numbered
	n.ended = later.ended || n.ended && !later.numbered
	n.warned, n.answered = n.warned || later.warned, n.answered || later.answered
}

// Close adds what only the whole stream can show.
func (n *Notes) Close() {
	if n.Previews > 0 && n.Rows == 0 {
		n.Incomplete.Addf(0, "it has %d preview rows and no final rows; export again when the search has finished", n.Previews)
	}
	if n.warned && !n.answered { // as when it refuses a token
		n.Incomplete.Addf(0, "Splunk sent a warning and no results; correct the request and export again")
	}
	if n.numbered && !n.ended {
		n.Incomplete.Addf(0, "its last row is not marked lastrow, so the download was cut short; export it again")
	}
}

// found names the format. The first, which is the outermost, stays.
func (n *Notes) found(format string) {
	if n.Format == "" {
		n.Format = format
	}
}

const maxRemarks = 20

// Remarks keeps the first few sentences about a stream, and counts the others.
type Remarks struct {
	first []remark
	more  int64
}

type remark struct {
	line int64
	text string
}

// Addf adds a sentence about a line, or with line 0 about the whole stream.
func (r *Remarks) Addf(line int64, format string, args ...any) {
	if len(r.first) >= maxRemarks && line != 0 {
		r.more++
		return
	}
	r.first = append(r.first, remark{line, fmt.Sprintf(format, args...)})
}

// Join appends later remarks.
func (r *Remarks) Join(later Remarks) {
	for _, m := range later.first {
		r.Addf(m.line, "%s", m.text)
	}
	r.more += later.more
}

// Sentences returns the remarks, each starting with the file's name and the line.
func (r *Remarks) Sentences(name string) (all []string) {
	for _, m := range r.first {
		all = append(all, Place(name, m.line)+": "+m.text)
	}
	if r.more > 0 {
		all = append(all, fmt.Sprintf("%s: and %d more like these", name, r.more))
	}
	return all
}

// Place names a line of a file, or with line 0 the file.
func Place(name string, line int64) string {
	if line == 0 {
		return name
	}
	return fmt.Sprintf("%s: line %d", name, line)
}
