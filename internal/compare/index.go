// Package compare reads logs against a vault, for backfill and reconcile alike.
//
// An [Index] holds the events of some of the vault's blocks. [Index.Read] matches
// an input against it, opening further blocks where the input's times call for
// them, and keeps what is left over on disk. [Index.Pair] finds which of those are
// changed forms of registered entries, and [Index.LackedByCopies] compares the inputs
// with each other. What is the same event is for package match alone to say.
package compare

import (
	"cmp"
	"errors"
	"iter"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/narrow"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// An Index is the events of the blocks that were added, and a little about their entries.
type Index struct {
	*match.Index
	Blocks []*Block // in the order of their events

	// Links lists the entries that are another form of a registered event.
	Links []Link

	// Damaged is told of a run or a block that is needed and cannot be read. Its error ends the reading.
	Damaged func(error) error

	// Following says that the logs are being followed, and that a follow has read them up to here.
	Following bool

	continued *Log                  // the log being read, if it goes on from entries that the trail has
	adopted   map[string][]match.ID // by the log's name, when Following

	vault   *vault.Vault
	byPlace map[place]*Block
	labels  labels
	unread  unread
	cuts    cuts

	// Format 1 unwrapped fewer containers, so its hashes are looked for among an event's Formers.
	hasFormat1 bool
}

// A Block is a block of the vault in an Index.
type Block struct {
	*vault.Block
	First, End match.ID    // its events
	labels     narrow.List // of its entries
}

type place struct {
	run   int
	kind  event.Kind
	first int64
}

// A Link ties the first event of an entry to the registered event that it is another form of.
type Link struct {
	ID   match.ID
	Kind event.Kind
	Of   trail.Ref
}

// NewIndex returns an Index with no block yet, that can open those of a vault.
func NewIndex(v *vault.Vault) *Index {
	return &Index{
		Index: match.NewIndex(), byPlace: map[place]*Block{}, adopted: map[string][]match.ID{},
		vault: v, unread: unread{stretches: stretchesOf(v, v.Parts()), untimed: true}, cuts: newCuts(),
		Damaged:    func(err error) error { return err },
		hasFormat1: slices.ContainsFunc(v.Runs(), func(r *vault.Run) bool { return r.Checkpoint.Statement.IsFormat1() }),
	}
}

// AddBlock takes in a block's entries. Expected, if set, says which of their events the log should have.
func (x *Index) AddBlock(b *vault.Block, entries []trail.Entry, expected func(row, half int) bool) (*Block, error) {
	if int64(x.Len())+2*int64(len(entries)) > match.MaxOccurrences {
		return nil, errors.New("the scope holds over two billion events; narrow it with --since and --until")
	}
	block := &Block{Block: b, First: x.Len()}
	for row := range entries {
		e := &entries[row]
		x.addEntry(e, b.Run().Number, func(half int) bool { return expected != nil && expected(row, half) })
		block.labels.Add(int64(x.labels.add(e)))
	}
	block.End = x.Len()
	x.Blocks, x.byPlace[placeOf(b)] = append(x.Blocks, block), block
	if x.continued != nil {
		x.continued.keepEarlierLinesIn(block)
	}
	return block, nil
}

func placeOf(b *vault.Block) place { return place{b.Run().Number, b.Segment.Kind, b.First()} }

// Adopt adds an entry that a log is adding to a run, so that later logs can match it.
func (x *Index) Adopt(l *Log, e *trail.Entry, run int) {
	for id := x.addEntry(e, run, func(int) bool { return false }); id < x.Len(); id++ {
		l.Keep(id)
		if x.Following {
			x.adopted[l.Name] = append(x.adopted[l.Name], id)
		}
	}
}

// addEntry adds the events of one entry of a run, and returns the first. Every
// entry takes at least one place, even a damaged one that has no event.
func (x *Index) addEntry(e *trail.Entry, run int, expected func(half int) bool) match.ID {
	first := x.Len()
	if e.Of != (trail.Ref{}) {
		x.Links = append(x.Links, Link{first, e.Kind, e.Of})
		if e.Kind == event.Other && e.Request.CutHash != nil {
			x.cuts.completed[e.Of] = true
		}
	}
	for half, ev := range e.Events() {
		if ev.Exists() || half == event.Response && x.Len() == first {
			id := x.Add(ev, match.Placing{Expected: expected(half), Answers: x.Len() > first})
			x.cuts.add(id, trail.Ref{Run: run, Kind: e.Kind, Seq: e.Seq, Half: half}, ev, e.Columns.CutAt)
		}
	}
	return first
}

// A Row is one entry of a Block.
type Row struct {
	Number int
	Events [2]match.ID // its request and its response; either can be None
	Label
}

// First returns the row's first event.
func (r Row) First() match.ID {
	if r.Events[event.Request] == match.None {
		return r.Events[event.Response]
	}
	return r.Events[event.Request]
}

// Rows yields a block's entries.
func (x *Index) Rows(b *Block) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		id := b.First
		for number := range b.Len() {
			row := Row{number, [2]match.ID{id, match.None}, x.labels.at(b.label(number))}
			if x.Partner(id) == id+1 {
				row.Events[event.Response], id = id+1, id+1
			} else if row.ResponseOnly {
				row.Events = [2]match.ID{match.None, id}
			}
			id++
			if !yield(row) {
				return
			}
		}
	}
}

// Len returns how many entries the block has in the Index.
func (b *Block) Len() int { return b.labels.Len() }

func (b *Block) label(row int) uint32 { return uint32(b.labels.At(row)) }

// BlockOf returns the block that has an event, or nil if it was added by itself.
func (x *Index) BlockOf(id match.ID) *Block {
	i, _ := slices.BinarySearchFunc(x.Blocks, id, func(b *Block, id match.ID) int { return cmp.Compare(b.End-1, id) })
	if i == len(x.Blocks) || x.Blocks[i].First > id {
		return nil
	}
	return x.Blocks[i]
}

// Find returns the entry that a Ref names, if its block is in the Index.
func (x *Index) Find(ref trail.Ref) (Row, bool) {
	if b := x.byPlace[place{ref.Run, ref.Kind, ref.Seq - ref.Seq%trail.BlockEntries}]; b != nil {
		for row := range x.Rows(b) {
			if int64(row.Number) == ref.Seq%trail.BlockEntries {
				return row, true
			}
		}
	}
	return Row{}, false
}
