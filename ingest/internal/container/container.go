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
	nuls   int    // how many NUL bytes stand right before it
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

	// Split is set if the event looks whole, but came from a transport that splits lines.
	Split Split
	// Fragment is set if Raw is only a piece of a line, and no event yet.
	Fragment *Fragment

	// Preview says that the container marks the row as an interim result.
	Preview bool

	// Tentative says that a row can be read in another way: as its payload, or as a whole.
	// If the visitor finds no call in this entry and returns false, it is offered the other.
	Tentative bool
}

// A Wrapper is a text that an event was taken out of.
type Wrapper struct {
	Text   []byte
	Around int // how many of Entry.Around come from the containers outside it
}
