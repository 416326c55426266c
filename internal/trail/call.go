package trail

import (
	"trailctl/commit"
	"trailctl/ingest"
	"trailctl/internal/repeats"
	"trailctl/seal"
)

// A Call is one row of the vault.
type Call struct {
	Seq        int64 // its place in the run, from 0
	Record     ingest.Record
	Randomness [commit.RandomnessSize]byte
	Root       commit.Hash
	DocHash    seal.DocHash
	Sealed     []byte
	Source     string
	Line       int64
	Hints      Hints
}

// Hints help to find a call again in another copy of its log. The call's root
// does not bind them; its block's digest does.
type Hints struct {
	ID             string
	Origins        ingest.Origins
	Stream         ingest.Stream
	TimeBorrowed   bool // the request's time is its container's
	ResultTime     ingest.Time
	ResultBorrowed bool
	CutAt          int64 // the length of an unreadable event
}

// HintsOf returns the hints of a call in a log.
func HintsOf(c *ingest.Call) Hints {
	hints := Hints{
		ID: c.ID, Origins: c.Origins, Stream: c.Stream, TimeBorrowed: c.Request.Borrowed,
		ResultTime: c.Response.Time, ResultBorrowed: c.Response.Borrowed,
	}
	if c.Record.Outcome == ingest.Unreadable {
		hints.CutAt = int64(len(c.Request.Raw))
	}
	return hints
}

// A Half is one event of a call, as two logs can be compared on it.
type Half struct {
	Hash     ingest.Hash // zero if the call lacks this half
	Time     ingest.Time
	Borrowed bool
}

// The indexes of a call's halves.
const (
	Request  = 0
	Response = 1
)

// Halves returns a call's request, or only event, and its response.
func Halves(record *ingest.Record, hints *Hints) [2]Half {
	return [2]Half{
		Request:  {record.EventHash, record.Time, hints.TimeBorrowed},
		Response: {record.ResultHash, hints.ResultTime, hints.ResultBorrowed},
	}
}

// Event returns what tells the half from others, in a call of this stream.
func (h Half) Event(stream ingest.Stream) repeats.Event {
	return repeats.Identify(h.Hash, h.Borrowed, h.Time.Millis, stream.Host, stream.Source)
}

// Roots recomputes each call's root from its record and randomness. It also
// returns the records as they were committed.
func Roots(calls []Call) ([]commit.Hash, []commit.Document, error) {
	const usualSize = 320
	docs := make([]commit.Document, len(calls))
	text := make([]byte, 0, usualSize*len(calls))
	for i := range calls {
		start := len(text)
		text = calls[i].Record.AppendJSON(text)
		docs[i] = commit.Document{JSON: text[start:], Randomness: calls[i].Randomness[:]}
	}
	roots, err := commit.Roots(docs)
	return roots, docs, err
}

// TreeOf builds the tree over a block's calls.
func TreeOf(calls []Call) Tree {
	leaves := make([]ingest.Hash, len(calls))
	for i := range calls {
		leaves[i] = Leaf(calls[i].Root, calls[i].DocHash)
	}
	return NewTree(leaves)
}
