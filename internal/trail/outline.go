package trail

import (
	"encoding/json/v2"

	"trailctl/commit"
	"trailctl/internal/event"
)

// An Outline is the part of a manifest that says only how many calls there are, and when.
// A checkpoint binds it apart from the manifest, so that a proof of completeness can show it to anyone.
type Outline struct {
	Calls    []Stretch  `json:"calls"` // one for each segment
	Versions []Stretch  `json:"versions"`
	Past     event.Span `json:"past"`
	Earlier  []Leap     `json:"earlier"`
}

// Times says when some entries' events are.
type Times struct {
	Span    event.Span `json:"span"`
	Untimed bool       `json:"untimed"` // some have no time, so Span does not bound them
}

// A Stretch is the outline of a segment or of a block.
type Stretch struct {
	Times
	Entries int64      `json:"entries"`
	Root    event.Hash `json:"root"`
	Blocks  event.Hash `json:"blocks,omitzero"` // in a segment's, the hash of its blocks' Stretches
}

// A Leap is the outline of a Summary: of the runs from First up to the one before the run that holds it.
type Leap struct {
	Times
	First    int         `json:"first"`
	Previous commit.Hash `json:"previous"` // the root of the checkpoint before First; zero for none
	Past     event.Span  `json:"past"`
}

// Stretch returns the outline of a block, or of a segment less its Blocks.
func (x *Extent) Stretch() Stretch {
	return Stretch{Times: Times{x.Span, x.Untimed}, Entries: x.Entries, Root: x.Root}
}

// Outline returns the Stretches of a segment's blocks.
func (x *Index) Outline() (blocks []Stretch) {
	for i := range x.Blocks {
		blocks = append(blocks, x.Blocks[i].Stretch())
	}
	return blocks
}

// Outline returns the outline of the run.
func (m *Manifest) Outline() *Outline {
	list := func(segments []Segment) (all []Stretch) {
		for _, s := range segments {
			stretch := s.Stretch()
			stretch.Blocks = s.OutlineHash
			all = append(all, stretch)
		}
		return all
	}
	o := &Outline{Calls: list(m.Calls), Versions: list(m.Versions), Past: m.Past}
	add := func(t *Totals) {
		o.Earlier = append(o.Earlier, Leap{Times{t.Span, t.Untimed}, t.First, t.Previous, t.Past})
	}
	for i := range m.Earlier {
		add(&m.Earlier[i].Totals)
	}
	if m.Format1 != nil {
		add(m.Format1)
	}
	return o
}

// HashOutline returns the hash that binds a run's Outline, or the Stretches of a segment's blocks.
func HashOutline[T *Outline | []Stretch](outline T) event.Hash {
	text, _ := json.Marshal(outline) // it has only numbers, times and hashes
	return event.HashOf(text)
}

// HasOutline reports whether the statement binds an Outline, which none in format 1 does.
func (s Statement) HasOutline() bool { return s.Further != nil }
