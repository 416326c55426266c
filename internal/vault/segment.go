package vault

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"trailctl/ingest"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// A Segment is one Parquet file of a run, with its index and its events.
type Segment struct {
	trail.Segment
	Index  trail.Index
	Number int // from 0

	run  *Run
	rows rowFile
}

func segmentFile(number int, extension string) string {
	return fmt.Sprintf("%04d.%s", number+1, extension)
}

// OpenSegment reads the index of the run's segment i and checks it against the
// manifest. The Segment is safe for concurrent use.
func (r *Run) OpenSegment(i int) (*Segment, error) {
	s := &Segment{Segment: r.Manifest.Segments[i], Number: i, run: r}
	s.rows.dir, s.rows.name = r.vault.dir, s.Name()
	name := segmentFile(i, "index.json")
	if err := readHashed(r, name, s.IndexSHA256, &s.Index); err != nil {
		return nil, err
	}
	sound := tiles(s.Index.Blocks, func(b trail.Block) int64 { return b.Calls }, trail.BlockCalls, s.Calls)
	for _, block := range s.Index.Blocks {
		left := int(block.Calls)
		for _, pack := range block.Packs {
			sound = sound && 0 < pack.Calls && pack.Calls <= left && 0 < pack.Bytes && pack.Bytes <= trail.MaxPackBytes && pack.Offset >= 0
			left -= pack.Calls
		}
		sound = sound && left == 0
	}
	if !sound || s.Index.Tree().Root() != s.Root {
		return nil, fmt.Errorf("%s does not add up to its manifest", r.file(name))
	}
	return s, nil
}

// Name returns the path of the segment's Parquet file within the vault.
func (s *Segment) Name() string { return s.run.file(segmentFile(s.Number, "parquet")) }

// Close releases the segment's file. A later read opens it again.
func (s *Segment) Close() { s.rows.close() }

// First returns the Seq of a block's first call.
func (s *Segment) First(block int) int64 {
	return int64(s.Number)*trail.SegmentCalls + int64(block)*trail.BlockCalls
}

// Salvage returns the rows that claim a place in a block, in order, and
// whether they match the block's digest. The digest leaves out the sealed
// records: check those against their docHash.
func (s *Segment) Salvage(block int) (calls []trail.Call, whole bool, err error) {
	want := s.Index.Blocks[block]
	calls, err = s.rows.read(s.First(block), s.First(block)+want.Calls)
	if err != nil {
		return nil, false, err
	}
	bySeq := func(a, b trail.Call) int { return cmp.Compare(a.Seq, b.Seq) }
	if !slices.IsSortedFunc(calls, bySeq) {
		slices.SortStableFunc(calls, bySeq)
	}
	return calls, int64(len(calls)) == want.Calls && digest(calls) == want.Digest, nil
}

// Block returns a block's calls exactly as they were stored, or an error. If
// the fault is in the vault, the error wraps ErrDamaged.
func (s *Segment) Block(block int) ([]trail.Call, error) {
	calls, whole, err := s.Salvage(block)
	for i := range calls {
		whole = whole && seal.HashDocument(calls[i].Sealed) == calls[i].DocHash
	}
	if err == nil && !whole {
		err = fmt.Errorf("block %d of %s was edited", block+1, s.Name())
	}
	if err != nil {
		return nil, s.run.Damaged(err)
	}
	return calls, nil
}

// Damaged wraps an error from reading the run's files in ErrDamaged, unless the system is at fault.
func (r *Run) Damaged(err error) error {
	if errors.Is(err, ErrDamaged) {
		return err
	}
	err = fmt.Errorf("%s: %w", r.vault.Path(), err)
	if Unavailable(err) {
		return err
	}
	return damaged(err)
}

// CheckFiles finds anything in the segment's files beyond its blocks.
func (s *Segment) CheckFiles() error {
	file, _, err := s.run.vault.dir.Read(s.Name())
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return err
	}
	if ingest.Hash(sum.Sum(nil)) != s.SHA256 {
		return fmt.Errorf("%s is not the file that its checkpoint vouches for", s.Name())
	}
	packs, events := s.Index.Blocks[len(s.Index.Blocks)-1].Packs, s.run.file(segmentFile(s.Number, "events"))
	info, err := s.run.vault.dir.Lstat(events)
	if last := packs[len(packs)-1]; err == nil && info.Size() != last.Offset+last.Bytes {
		return fmt.Errorf("%s has more than the sealed events that its checkpoint vouches for", events)
	}
	return err
}

// Sealed returns a pack of events as it is stored, once checked against its hash.
func (s *Segment) Sealed(pack trail.Pack) ([]byte, error) {
	name := s.run.file(segmentFile(s.Number, "events"))
	file, size, err := s.run.vault.dir.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s, with the sealed events, is lost", name)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	if pack.Offset > size-pack.Bytes {
		return nil, fmt.Errorf("%s, with the sealed events, is cut short", name)
	}
	sealed := make([]byte, pack.Bytes)
	if _, err := file.ReadAt(sealed, pack.Offset); err != nil {
		return nil, err
	}
	if sha256.Sum256(sealed) != pack.SHA256 {
		return nil, fmt.Errorf("the sealed events at byte %d of %s were edited", pack.Offset, name)
	}
	return sealed, nil
}

// An EventReader opens the events of one block's calls, a pack at a time.
type EventReader struct {
	segment *Segment
	block   int
	opener  *seal.Opener

	first, end int64 // the calls of the pack in hand
	events     []trail.Events
	err        error
}

// Events returns a reader for a block's events.
func (s *Segment) Events(block int, opener *seal.Opener) *EventReader {
	return &EventReader{segment: s, block: block, opener: opener}
}

// Of returns a call's events, once checked against its record. The error wraps
// seal.ErrWrongKey if no key at hand opens them.
func (r *EventReader) Of(c *trail.Call) (trail.Events, error) {
	if c.Seq < r.first || c.Seq >= r.end {
		r.end = r.segment.First(r.block)
		for _, pack := range r.segment.Index.Blocks[r.block].Packs {
			if r.first, r.end = r.end, r.end+int64(pack.Calls); c.Seq < r.end {
				r.events, r.err = r.open(pack)
				break
			}
		}
	}
	if r.err != nil {
		return trail.Events{}, r.err
	}
	events := r.events[c.Seq-r.first]
	if !events.Match(&c.Record) {
		return trail.Events{}, errors.New("the sealed events are not the ones that the record binds")
	}
	return events, nil
}

func (r *EventReader) open(pack trail.Pack) ([]trail.Events, error) {
	sealed, err := r.segment.Sealed(pack)
	if err != nil {
		return nil, err
	}
	packed, err := r.opener.Open(sealed)
	if err != nil {
		return nil, err
	}
	return pack.Unpack(packed)
}
