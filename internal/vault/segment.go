package vault

import (
	"fmt"
	"path"

	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A Segment is one Parquet file of a run, with its index and its sealed events.
type Segment struct {
	*trail.Segment
	Run    *Run
	Kind   event.Kind
	Number int // in its list, from 0
}

// Only calls lie in a run's own folder, so that a query on it gives one row a call.
var kindFolders = [event.Kinds]string{event.Other: "events", event.SecondVersion: "versions"}

func segmentFile(kind event.Kind, number int, extension string) string {
	return path.Join(kindFolders[kind], fmt.Sprintf("%04d.%s", number+1, extension))
}

// Segments returns the run's segments: those of calls, then of other events, then of second versions.
// A pruned run has none.
func (r *Run) Segments() (all []*Segment) {
	if r.IsPruned() {
		return nil
	}
	for kind := range event.Kind(event.Kinds) {
		list := *r.Manifest.Segments(kind)
		for i := range list {
			all = append(all, &Segment{&list[i], r, kind, i})
		}
	}
	return all
}

func (s *Segment) file(extension string) string { return segmentFile(s.Kind, s.Number, extension) }

// Name names the segment in a message.
func (s *Segment) Name() string { return s.Run.file(s.file("parquet")) }

// First returns the Seq of the segment's first entry.
func (s *Segment) First() int64 { return int64(s.Number) * trail.SegmentEntries }

// Blocks reads the segment's index, and checks it against the manifest.
func (s *Segment) Blocks() ([]*Block, error) {
	var index trail.Index
	if err := readHashed(s.Run, s.file("index.json"), s.IndexHash, &index); err != nil {
		return nil, err
	}
	sound := addsUp(index.Blocks, func(b trail.Block) int64 { return b.Entries }, trail.BlockEntries, s.Entries)
	blocks, tree, offset := make([]*Block, len(index.Blocks)), index.Tree(), int64(0)
	for i, block := range index.Blocks {
		blocks[i] = &Block{Block: block, Segment: s, Number: i, segmentTree: tree, offset: offset}
		left := int(block.Entries)
		for _, pack := range block.Packs {
			sound = sound && 0 < pack.Entries && pack.Entries <= left && 0 < pack.Bytes && pack.Bytes <= trail.MaxPackBytes
			left, offset = left-pack.Entries, offset+pack.Bytes
		}
		sound = sound && left == 0
	}
	sound = sound && (s.OutlineHash.IsZero() || s.OutlineHash == trail.HashOutline(index.Outline()))
	if !sound || tree.Root() != s.Root {
		return nil, fmt.Errorf("%s does not add up to its manifest", s.Run.file(s.file("index.json")))
	}
	return blocks, nil
}
