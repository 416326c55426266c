package vault

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// A Block is up to 1,024 entries that are read and checked together. It is safe for concurrent use.
type Block struct {
	trail.Block
	Segment *Segment
	Number  int // in its segment

	above  trail.Tree // over the segment's blocks
	offset int64      // of its first pack
}

// Run returns the run that the block is part of.
func (b *Block) Run() *Run { return b.Segment.Run }

func (b *Block) String() string { return fmt.Sprintf("block %d of %s", b.Number+1, b.Segment.Name()) }

// First returns the Seq of the block's first entry.
func (b *Block) First() int64 { return b.Segment.First() + int64(b.Number)*trail.BlockEntries }

// LargestPack returns the most bytes of events that are opened at once.
func (b *Block) LargestPack() (size int64) {
	for _, pack := range b.Packs {
		size = max(size, pack.Size)
	}
	return size
}

// Path returns the path from the block to the root of its run's list.
func (b *Block) Path() []event.Hash {
	_, segments := b.Run().Manifest.List(b.Segment.Kind)
	return append(b.above.Prove(b.Number), segments.Prove(b.Segment.Number)...)
}

// Salvage returns the rows that claim a place in the block, in order, with nothing checked.
func (b *Block) Salvage() ([]trail.Entry, error) { return b.salvage("") }

// Skim is Salvage without the sealed records, which are most of a row.
func (b *Block) Skim() ([]trail.Entry, error) { return b.salvage("sealed") }

func (b *Block) salvage(without string) ([]trail.Entry, error) {
	format := b.Run().Format()
	columns := slices.DeleteFunc(columnsOf(format, b.Segment.Kind), func(c column) bool { return c.name == without })
	entries, err := b.Segment.readRows(columns, b.First(), b.First()+b.Entries)
	if err != nil {
		return nil, err
	}
	bySeq := func(a, b trail.Entry) int { return cmp.Compare(a.Seq, b.Seq) }
	for i := range entries {
		if entries[i].Seq != b.First()+int64(i) {
			slices.SortStableFunc(entries, bySeq)
			break
		}
	}
	for i := range entries {
		entries[i].Kind = b.Segment.Kind
		_ = entries[i].Unpack(format) // what is malformed does not give its leaf
	}
	return entries, nil
}

// DigestHolds reports whether entries give the digest by which format 1 binds what its leaves do not.
func (b *Block) DigestHolds(entries []trail.Entry) bool {
	return !b.Run().Checkpoint.Statement.IsFormat1() || trail.Format1Digest(entries) == b.Digest
}

// Read returns the block's entries exactly as they were stored, without their
// sealed records. If the fault is in the vault, the error wraps ErrDamaged.
func (b *Block) Read() ([]trail.Entry, error) { return b.checked(b.Skim()) }

func (b *Block) checked(entries []trail.Entry, err error) ([]trail.Entry, error) {
	if err != nil {
		return nil, b.Run().Damaged(err)
	}
	whole := int64(len(entries)) == b.Entries && trail.TreeOf(entries).Root() == b.Root && b.DigestHolds(entries)
	for i := 0; whole && i < len(entries); i++ {
		whole = entries[i].ComputeLeaf(b.Run().Format()) == entries[i].Leaf
	}
	if !whole {
		return nil, b.edited()
	}
	return entries, nil
}

func (b *Block) edited() error { return b.Run().Damaged(fmt.Errorf("%s was edited", b)) }

// ReadSealed is Read with the sealed records.
func (b *Block) ReadSealed() ([]trail.Entry, error) {
	entries, err := b.checked(b.Salvage())
	for i := range entries {
		if e := &entries[i]; e.Kind != event.Other && seal.HashDocument(e.Sealed) != e.DocHash {
			return nil, b.edited()
		}
	}
	return entries, err
}

func (b *Block) packOffset(pack int) int64 {
	offset := b.offset
	for _, earlier := range b.Packs[:pack] {
		offset += earlier.Bytes
	}
	return offset
}

// SealedPack returns one of the block's packs as it is stored, once checked against its hash.
func (b *Block) SealedPack(number int) ([]byte, error) {
	name, pack, offset := b.Segment.file("events"), b.Packs[number], b.packOffset(number)
	file, size, err := b.Run().vault.store.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s, with the sealed events, is lost", name)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	if offset > size-pack.Bytes {
		return nil, fmt.Errorf("%s, with the sealed events, is cut short", name)
	}
	sealed := make([]byte, pack.Bytes)
	if _, err := file.ReadAt(sealed, offset); err != nil {
		return nil, err
	}
	if sha256.Sum256(sealed) != pack.SHA256 {
		return nil, fmt.Errorf("the sealed events at byte %d of %s were edited", offset, name)
	}
	return sealed, nil
}

// An EventReader opens the events of one block's entries, a pack at a time.
type EventReader struct {
	block *Block
	keys  *Keyring

	first, end int64 // the entries of the pack in hand
	events     []trail.Events
	err        error
}

// Events returns a reader for the block's events.
func (b *Block) Events(keys *Keyring) *EventReader { return &EventReader{block: b, keys: keys} }

// Of returns an entry's events, once checked against its record. The error wraps
// seal.ErrWrongKey if no key at hand opens them.
func (r *EventReader) Of(e *trail.Entry) (trail.Events, error) {
	if e.Seq < r.first || e.Seq >= r.end {
		r.end = r.block.First()
		for i, pack := range r.block.Packs {
			if r.first, r.end = r.end, r.end+int64(pack.Entries); e.Seq < r.end {
				r.events, r.err = r.open(i)
				break
			}
		}
	}
	if r.err != nil {
		return trail.Events{}, r.err
	}
	events := r.events[e.Seq-r.first]
	if !events.Match(&e.Record) {
		return trail.Events{}, errors.New("the sealed events are not the ones that the record binds")
	}
	return events, nil
}

func (r *EventReader) open(pack int) ([]trail.Events, error) {
	sealed, err := r.block.SealedPack(pack)
	if err != nil {
		return nil, err
	}
	packed, err := r.keys.events(r.block.Run()).Open(sealed)
	if err != nil {
		return nil, err
	}
	return r.block.Packs[pack].Unpack(packed)
}
