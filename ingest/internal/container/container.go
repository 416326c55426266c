// Package container takes events out of the files that hold them. It knows
// nothing of tool calls.
//
// The work has two halves, so that the costly one can run on every core. SplitStream
// cuts a stream into pieces, looking at as few bytes as it can. An Opener parses
// a piece and unwraps the entries in it.
//
// To add a transport, describe its envelope in envelopes.json. Splunk's exports
// and OTLP are code, since a row of theirs can itself be the event.
package container

import (
	"fmt"

	"trailctl/internal/jsontree"
)

// MaxEventSize is the most bytes that an event, or the row around it, may take.
const MaxEventSize = 64 << 20

// ErrTooLarge reports an entry past MaxEventSize.
var ErrTooLarge = fmt.Errorf("an event is larger than the limit of %d MiB", MaxEventSize>>20)

// MaxFields is the most fields that the containers around an event may have.
const MaxFields = 10_000

var errTooWide = fmt.Errorf("a row has more than the limit of %d fields", MaxFields)

// A Piece is a stretch of the stream that can be opened by itself.
type Piece struct {
	Text   []byte
	Line   int64 // from 1
	Offset int64
	nuls   int    // that stand right before it
	table  *table // nil unless Text is a row
}

// A table describes the rows that follow a header.
type table struct {
	format  string
	syntax  syntax
	columns []string
	comma   rune
	preview bool
}

type syntax uint8

const (
	jsonRow syntax = iota
	csvRow
	xmlRow
)

// An Entry is one event. Only Raw outlives the visit.
type Entry struct {
	Raw  []byte
	Line int64

	// JSON is Raw parsed, as far as it could be. It is absent if Raw is other text.
	JSON jsontree.Value
	// Err says why an event that looks like JSON, or a row, cannot be read.
	Err error

	// Around holds the fields of the containers, innermost last.
	Around Fields

	// Wrappers has the texts that the event was taken out of, outermost first, but for Splunk's and OTLP's.
	Wrappers []Wrapper
	// Envelopes names the transports' envelopes around the event.
	Envelopes []string

	// Split is set if the event came whole from a transport that splits lines. Fragment is set if this is no event yet.
	Split    Split
	Fragment *Fragment

	// Preview says that the container marks the row as an interim result.
	Preview bool

	// Tentative says that the container has more to offer. If the visitor finds
	// no call in this entry and says so, it gets the whole row in its place.
	Tentative bool
}

// A Wrapper is a text around an event, and how many of the event's fields are from further out.
type Wrapper struct {
	Text   []byte
	Around int
}

// Notes are what the containers say of themselves.
type Notes struct {
	Format     string
	Columns    []string // of the first row
	Previews   int64    // interim rows
	Rows       int64    // final rows
	Incomplete Remarks
	Warnings   Remarks

	numbered, ended  bool // a row had an offset; a row was marked as the last
	warned, answered bool // Splunk sent a warning; it sent results, if only empty ones
}

// Add appends the notes on a later stretch of the same stream.
func (n *Notes) Add(later Notes) {
	if n.Format == "" {
		n.Format = later.Format
	}
	if n.Columns == nil {
		n.Columns = later.Columns
	}
	n.Previews += later.Previews
	n.Rows += later.Rows
	n.Incomplete.Join(later.Incomplete)
	n.Warnings.Join(later.Warnings)
	n.numbered, n.ended = n.numbered || later.numbered, n.ended && !later.numbered || later.ended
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
