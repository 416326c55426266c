package compare

import (
	"crypto/sha256"
	"slices"
	"unicode/utf8"

	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/trail"
)

// cuts knows the registered events that were cut short, and those that Splunk would cut.
// A cut excuses a difference only where a hash shows that one event begins the other.
type cuts struct {
	lengths []int64                   // of the unreadable events, which may have been cut; ascending
	longer  map[event.Hash][]match.ID // by the hash of what a cut would leave
	refs    map[match.ID]trail.Ref

	// completed has those whose whole form was registered later. Any other whole form is a changed one.
	completed map[trail.Ref]bool
}

func newCuts() cuts {
	return cuts{longer: map[event.Hash][]match.ID{}, refs: map[match.ID]trail.Ref{}, completed: map[trail.Ref]bool{}}
}

func (c *cuts) add(id match.ID, ref trail.Ref, e *event.Event, cutAt int64) {
	if e.CutHash != nil {
		c.longer[*e.CutHash], c.refs[id] = append(c.longer[*e.CutHash], id), ref
	}
	if n := len(e.Raw); event.SplunkCut-utf8.UTFMax < n && n <= event.SplunkCut {
		c.refs[id] = ref
	}
	if cutAt == 0 {
		return
	}
	if at, known := slices.BinarySearch(c.lengths, cutAt); !known {
		c.lengths = slices.Insert(c.lengths, at, cutAt)
	}
}

// cutForms returns the registered events that begin with e, or that e begins with.
// Only with anyLength does it look for a cut that is not Splunk's default.
func (x *Index) cutForms(e *event.Event, anyLength bool) []match.ID {
	shorter := x.shorterForms(e, anyLength)
	if len(x.cuts.completed) > 0 {
		shorter = slices.DeleteFunc(shorter, func(id match.ID) bool { return x.cuts.completed[x.RefOf(id)] })
	}
	return slices.Concat(x.cuts.longer[e.Hash], shorter)
}

func (x *Index) shorterForms(e *event.Event, anyLength bool) (forms []match.ID) {
	if e.CutHash != nil {
		forms = slices.Collect(x.WithHash(*e.CutHash))
	}
	if !anyLength || len(x.cuts.lengths) == 0 || x.cuts.lengths[0] >= int64(len(e.Raw)) {
		return forms
	}
	sum, hashed, longest := sha256.New(), int64(0), len(forms)
	for _, length := range x.cuts.lengths {
		if length >= int64(len(e.Raw)) {
			break
		}
		sum.Write(e.Raw[hashed:length])
		hashed = length
		prefixes := slices.Collect(x.WithHash(event.Hash(sum.Sum(nil))))
		forms = slices.Insert(forms, longest, prefixes...) // the longer prefix is tried first
	}
	return forms
}

// RefOf names an event that is in a block, or that Splunk has cut or would cut.
func (x *Index) RefOf(id match.ID) trail.Ref {
	if b := x.BlockOf(id); b != nil {
		for row := range x.Rows(b) {
			if half := slices.Index(row.Events[:], id); half >= 0 {
				return trail.Ref{Run: b.Run().Number, Kind: b.Segment.Kind, Seq: b.Block.First() + int64(row.Number), Half: half}
			}
		}
	}
	return x.cuts.refs[id]
}
