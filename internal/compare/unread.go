package compare

import (
	"math"
	"slices"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// unread is the part of the vault that no event has called for yet.
type unread struct {
	stretches []stretch
	clear     [len(margins)]struct{ from, to int64 } // for each margin, the times that call for no stretch
	untimed   bool                                   // some stretch may have events with no time
	begun     int                                    // how many are read ahead
}

// A stretch is some runs, a segment or a block. Opening one gives the next smaller.
type stretch struct {
	*trail.Extent
	followed bool // all of it came from followed files
	runs     *vault.Part
	segment  *vault.Segment
	block    *vault.Block
	ahead    chan blockRead // if its reading has begun
}

type blockRead struct {
	entries []trail.Entry
	err     error
}

// maxAhead bounds the blocks that are read and not yet called for.
const maxAhead = 4

// readAhead begins to read the block on another core, and reports whether it did.
func (x *Index) readAhead(s *stretch) bool {
	if s.block == nil || s.ahead != nil || x.byPlace[placeOf(s.block)] != nil {
		return false
	}
	block, ahead := s.block, make(chan blockRead, 1)
	s.ahead = ahead
	go func() {
		entries, err := block.Read()
		ahead <- blockRead{entries, err}
	}()
	return true
}

// reach returns the times that call for a stretch, of an event whose time is right within a margin.
// What one follow reads of two copies comes at about the same time, and there is much of it, so that is not looked for further.
func (x *Index) reach(s stretch, margin time.Duration) event.Span {
	switch {
	case x.Following && s.followed:
		return s.Span.Widened(min(margin, match.ShipperSkew))
	case s.Zoneless:
		return s.Span.Widened(margin + match.ZoneSpread)
	}
	return s.Span.Widened(margin)
}

func stretchesOf(v *vault.Vault, parts []*vault.Part) (all []stretch) {
	for _, p := range parts {
		if p.Run == nil && p.Last > v.Pruned {
			all = append(all, stretch{Extent: p.Extent(), followed: !p.Backfilled, runs: p})
		} else if p.Run != nil {
			for _, segment := range p.Run.Segments() {
				all = append(all, stretch{Extent: &segment.Extent, followed: !p.Backfilled, segment: segment})
			}
		}
	}
	return all
}

// IsEmpty reports whether there is nothing, added or yet to be opened, that an event could match.
func (x *Index) IsEmpty() bool { return x.Len() == 0 && len(x.unread.stretches) == 0 }

// margins say how far from an event's time it is looked for: if the time is its own, if it is
// a transport's, and if that has no zone.
var margins = [...]time.Duration{0, time.Minute, match.ZoneSpread}

// openFor adds the blocks in which an event can be, by any reading of it.
func (x *Index) openFor(e *event.Event) error {
	untimed := !e.StatedTime().Valid || x.hasFormat1 // which knew fewer shapes
	err := x.openAround(e, e.Time, e.TimeOrigin)
	for i := 0; err == nil && i < len(e.Readings); i++ {
		untimed = untimed || !e.Readings[i].Time.Valid
		err = x.openAround(e, e.Readings[i].Time, e.Readings[i].TimeOrigin)
	}
	for i := 0; err == nil && len(e.Formers) > 0 && i < len(e.Context); i++ {
		err = x.openAround(e, e.Context[i].Time, event.FromContainer)
	}
	if err == nil && untimed && x.unread.untimed && e.Dated() { // an earlier reading may have missed its time
		x.unread.untimed = false
		return x.open(func(s stretch) bool { return s.Untimed && (!x.Following || !s.followed) })
	}
	return err
}

func (x *Index) openAround(e *event.Event, t event.Time, origin event.Origin) error {
	kind := 0
	if origin == event.FromContainer && e.Context.Zoneless() {
		kind = 2
	} else if origin == event.FromContainer {
		kind = 1
	}
	u, margin := &x.unread, margins[kind]
	free := &u.clear[kind]
	if !t.Valid || len(u.stretches) == 0 || free.from < t.Millis && t.Millis < free.to {
		return nil
	}
	if err := x.open(func(s stretch) bool { return x.reach(s, margin).Holds(t) }); err != nil {
		return err
	}
	free.from, free.to = math.MinInt64, math.MaxInt64
	for _, s := range u.stretches {
		if reach := x.reach(s, margin); reach.IsZero() {
			continue
		} else if reach.To.Millis < t.Millis {
			free.from = max(free.from, reach.To.Millis)
		} else {
			free.to = min(free.to, reach.From.Millis)
		}
	}
	return nil
}

// OpenVersions adds every second version. One can be dated anywhere, and there are few.
func (x *Index) OpenVersions() error {
	return x.open(func(s stretch) bool { return s.segment != nil && s.segment.Kind == event.SecondVersion })
}

// Forget stops a segment from being opened for a log, as one that is known to be damaged.
func (x *Index) Forget(segment *vault.Segment) {
	x.unread.stretches = slices.DeleteFunc(x.unread.stretches, func(s stretch) bool { return s.Extent == &segment.Extent })
}

// open adds the blocks that are wanted, and are not in the Index yet.
func (x *Index) open(wanted func(stretch) bool) error {
	u := &x.unread
	for i := 0; i < len(u.stretches); {
		s := u.stretches[i]
		if !wanted(s) {
			i++
			continue
		}
		// A log runs forwards or backwards, so the next block that it calls for is a neighbour.
		for _, next := range [...]int{i - 1, i + 1} {
			if u.begun < maxAhead && s.block != nil && next >= 0 && next < len(u.stretches) && x.readAhead(&u.stretches[next]) {
				u.begun++
			}
		}
		inside, err := x.openStretch(s)
		if u.stretches = slices.Replace(u.stretches, i, i+1, inside...); err != nil {
			if err := x.Damaged(err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (x *Index) openStretch(s stretch) (inside []stretch, err error) {
	if s.runs != nil {
		parts, err := x.vault.Expand(s.runs)
		if err != nil {
			return nil, err
		}
		return stretchesOf(x.vault, parts), nil
	}
	if s.block == nil {
		blocks, err := s.segment.Blocks()
		for _, b := range blocks {
			inside = append(inside, stretch{Extent: &b.Extent, followed: s.followed, segment: s.segment, block: b})
		}
		return inside, s.segment.Run.Damaged(err)
	}
	var read blockRead
	if s.ahead != nil {
		read, x.unread.begun = <-s.ahead, x.unread.begun-1
	}
	if x.byPlace[placeOf(s.block)] != nil {
		return nil, nil
	}
	if s.ahead == nil {
		read.entries, read.err = s.block.Read()
	}
	if read.err == nil {
		_, read.err = x.AddBlock(s.block, read.entries, nil)
	}
	return nil, read.err
}
