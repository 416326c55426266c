package vault

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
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

	segmentTree trail.Tree // over the segment's blocks
	offset      int64      // of its first pack, in the segment's file of events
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
	return append(b.segmentTree.Prove(b.Number), segments.Prove(b.Segment.Number)...)
}

// ReadUnchecked returns the rows that claim a place in the block, in order, with nothing checked.
func (b *Block) ReadUnchecked() ([]trail.Entry, error) {
	return b.unpacked(b.Run().vault.store.Rows(b, true))
}

// ReadUncheckedFields is ReadUnchecked without the sealed records, which are most of a row.
func (b *Block) ReadUncheckedFields() ([]trail.Entry, error) {
	return b.unpacked(b.Run().vault.store.Rows(b, false))
}

// unpacked turns stored rows into entries, in order. It applies the erase orders, as the store may not have yet.
func (b *Block) unpacked(entries []trail.Entry, err error) ([]trail.Entry, error) {
	erasures, orderErr := b.Erasures()
	if err := cmp.Or(err, orderErr); err != nil {
		return nil, err
	}
	for i := range entries { // entries are large, so they are sorted only if one is out of place
		if entries[i].Seq != b.First()+int64(i) {
			slices.SortStableFunc(entries, func(a, b trail.Entry) int { return cmp.Compare(a.Seq, b.Seq) })
			break
		}
	}
	erased := map[int64]trail.Remains{}
	for _, erasure := range erasures {
		for _, remains := range erasure.Entries {
			erased[remains.Seq] = remains
		}
	}
	for i := range entries {
		e := &entries[i]
		if remains, found := erased[e.Seq]; found {
			*e = remains.Entry(b.Run().Number, b.Segment.Kind)
			continue
		}
		e.Kind = b.Segment.Kind
		_ = e.Unpack(b.Run().Format()) // a malformed row fails the check of its leaf
	}
	return entries, nil
}

// DigestHolds checks the columns that a leaf of format 1 does not bind. It is true in any later format.
func (b *Block) DigestHolds(entries []trail.Entry) bool {
	if !b.Run().Checkpoint.Statement.IsFormat1() {
		return true
	}
	digest := b.Digest
	if erasures, _ := b.Erasures(); len(erasures) > 0 { // unpacked has reported any error
		digest = erasures[len(erasures)-1].Digest
	}
	return trail.Format1Digest(entries) == digest
}

// Read returns the block's entries exactly as they were stored, without their
// sealed records. If the fault is in the vault, the error wraps ErrDamaged.
func (b *Block) Read() ([]trail.Entry, error) { return b.checked(b.ReadUncheckedFields()) }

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
func (b *Block) ReadSealed() ([]trail.Entry, error) { return b.sealedChecked(b.ReadUnchecked()) }

func (b *Block) sealedChecked(entries []trail.Entry, err error) ([]trail.Entry, error) {
	entries, err = b.checked(entries, err)
	for i := range entries {
		if e := &entries[i]; e.Kind != event.Other && !e.Erased && seal.HashDocument(e.Sealed) != e.DocHash {
			return nil, b.edited()
		}
	}
	return entries, err
}

// EncodeRows writes a block's entries as a Parquet file of their own.
func (b *Block) EncodeRows(to io.Writer, entries []trail.Entry) error {
	w := newRowsWriter(to, b.Run().Format(), b.Segment.Kind)
	return cmp.Or(w.add(entries), w.close())
}

// DecodeRows reads what EncodeRows wrote, as a Store returns it. The error wraps ErrDamaged unless those are the block's rows.
func (b *Block) DecodeRows(encoded []byte) ([]trail.Entry, error) {
	f := &rowFile{}
	err := f.readFooter(bytes.NewReader(encoded), int64(len(encoded)))
	var entries []entry
	if err == nil {
		entries, err = f.read(b, true)
	}
	if _, err := b.sealedChecked(b.unpacked(slices.Clone(entries), err)); err != nil {
		return nil, err
	}
	return entries, nil
}
