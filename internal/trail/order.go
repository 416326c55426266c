package trail

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"trailctl/internal/event"
	"trailctl/seal"
)

// An OrderKind says what an order does.
type OrderKind string

// The kinds of order.
const (
	Explain OrderKind = "explain"
	Erase   OrderKind = "erase"
	Prune   OrderKind = "prune"
	Rekey   OrderKind = "rekey"
)

// An Order is a statement that a holder signed. It is the only way to amend a trail.
type Order struct {
	Terms     Terms          `json:"terms"`
	Signature seal.Signature `json:"signature"`
}

// Terms are what an order's signature covers.
type Terms struct {
	Trail    ID         `json:"trail"`
	Previous event.Hash `json:"previous"` // the order before; null for the first
	Kind     OrderKind  `json:"kind"`
	Reason   string     `json:"reason"`
	SignedAt time.Time  `json:"signedAt"`

	// Targets is the SHA-256 of the order's lines of targets, and Count is how many findings or entries they name.
	Targets event.Hash `json:"targets"`
	Count   int64      `json:"count"`

	KeepSeconds int64 `json:"keepSeconds,omitzero"` // of a prune

	// A rekey has the new data key, which is wrapped for each new holder, and the earlier ones, wrapped anew.
	DataKey *DataKey  `json:"dataKey,omitzero"`
	Earlier []DataKey `json:"earlierKeys,omitempty"`
}

// Keep returns how long a prune order keeps a run.
func (t *Terms) Keep() time.Duration { return time.Duration(t.KeepSeconds) * time.Second }

// Describe says in a sentence what the terms do.
func (t *Terms) Describe() string {
	switch t.Kind {
	case Explain:
		return fmt.Sprintf("It explains %s.", english.Plural(int(t.Count), "finding", ""))
	case Erase:
		return fmt.Sprintf("It erases %s.", english.Plural(int(t.Count), "entry", "entries"))
	case Prune:
		return fmt.Sprintf("It keeps each run for %s.", Days(t.Keep()))
	}
	var holders []string
	for _, wrapped := range t.DataKey.Wrapped {
		holders = append(holders, wrapped.Holder.String())
	}
	return fmt.Sprintf("It names as %s %s.", english.PluralWord(len(holders), "holder", ""), english.WordSeries(holders, "and"))
}

// Days writes a length of time in days, if it is a whole number of them.
func Days(d time.Duration) string {
	const day = 24 * time.Hour
	if d%day == 0 {
		return english.Plural(int(d/day), "day", "")
	}
	return d.String()
}

// Is reports whether two terms say the same.
func (t *Terms) Is(other *Terms) bool {
	ours, _ := t.message()
	theirs, _ := other.message()
	return bytes.Equal(ours, theirs)
}

func (t *Terms) message() ([]byte, error) {
	text, err := json.Marshal(t)
	return fmt.Appendf(nil, "trailctl order %s %s", t.Trail, event.HashOf(text)), err
}

// Sign makes an order of the terms.
func (t Terms) Sign(key seal.PrivateKey) (*Order, error) {
	message, err := t.message()
	if err != nil {
		return nil, err
	}
	signature, err := key.Sign(message)
	return &Order{t, signature}, err
}

// Signer returns which of the holders signed the order, or false for none.
func (o *Order) Signer(holders []seal.PublicKey) (seal.PublicKey, bool) {
	message, _ := o.Terms.message() // terms that were decoded can be encoded
	address, err := o.Signature.Signer(message)
	if i := slices.IndexFunc(holders, func(key seal.PublicKey) bool { return key.Address() == address }); err == nil && i >= 0 {
		return holders[i], true
	}
	return seal.PublicKey{}, false
}

// Validate reports what makes the terms no order of their kind.
func (t *Terms) Validate() error {
	const century = 100 * 366 * 24 * 3600
	switch {
	case !slices.Contains([]OrderKind{Explain, Erase, Prune, Rekey}, t.Kind):
		return fmt.Errorf("it is of the unknown kind %.20q", t.Kind)
	case t.Kind == Prune && (t.KeepSeconds <= 0 || t.KeepSeconds > century),
		t.Kind == Rekey && (t.DataKey == nil || len(t.DataKey.Wrapped) == 0):
		return fmt.Errorf("it lacks the terms of a %s", t.Kind)
	}
	return nil
}

// An Explanation is one line of an explain order's targets.
type Explanation struct {
	Finding string `json:"finding"`
}

// An Erasure is one line of an erase order's targets: what it destroys in one block.
type Erasure struct {
	Run   int        `json:"run"`
	Kind  event.Kind `json:"kind"`
	First int64      `json:"first"` // the Seq of the block's first entry
	Root  event.Hash `json:"root"`  // of the block, which stays

	Entries []Remains     `json:"entries"`
	Packs   []Replacement `json:"packs"`
	Digest  event.Hash    `json:"digest,omitzero"` // of the block afterwards, in format 1
}

// Remains are what stays of an erased entry.
type Remains struct {
	Seq    int64         `json:"seq"`
	Leaf   event.Hash    `json:"leaf"`
	Times  [2]event.Time `json:"times"`
	Hashes [2]event.Hash `json:"hashes"`
}

// A Replacement is a pack without the erased events. It is padded to the size of the one that it replaces.
type Replacement struct {
	Number int        `json:"number"`
	Used   int64      `json:"used"` // how many of the opened bytes are no padding
	SHA256 event.Hash `json:"sha256"`
}

// RemainsOf returns what stays of an entry when it is erased.
func RemainsOf(e *Entry) Remains {
	return Remains{e.Seq, e.Leaf, [2]event.Time{e.Request.Time, e.Response.Time}, [2]event.Hash{e.Request.Hash, e.Response.Hash}}
}

// Entry returns the row that stands for an erased entry of a run.
func (r Remains) Entry(run int, kind event.Kind) Entry {
	e := Entry{Run: int64(run), Seq: r.Seq, Leaf: r.Leaf, Erased: true}
	e.Kind, e.Record = kind, event.Record{Time: r.Times[event.Request], EventHash: r.Hashes[event.Request], ResultHash: r.Hashes[event.Response]}
	for half, ev := range e.Events() {
		// This context conflicts with no log's and equals none, so the matcher prefers an identical event that is not erased.
		*ev = event.Event{
			Hash: r.Hashes[half], Time: r.Times[half], TimeOrigin: event.FromContainer, Part: event.UnknownPart, Context: event.Context{{Transport: "erased"}},
		}
	}
	e.Columns.ResultTime = r.Times[event.Response]
	return e
}
