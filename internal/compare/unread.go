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

// unread is the part of the vault that is not in the Index, because no event's time has led to it yet.
type unread struct {
	stretches    []stretch
	gaps         [len(margins)]struct{ from, to int64 } // for each margin, times that are known to reach no stretch
	untimed      bool                                   // some stretch may have events with no time
	readingAhead int                                    // blocks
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

// maxAhead bounds the blocks that are read before they are needed.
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

// reach returns the times for which an event could be in a stretch, if they can be wrong by a margin.
// A follow has many runs, and reads two copies of an event at about the same time, so it looks only nearby.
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

// The kinds of time that an event can have.
const (
	ownTime = iota
	containerTime
	zonelessContainerTime
)

// margins say how far from each kind of time an event is looked for.
var margins = [...]time.Duration{ownTime: 0, containerTime: time.Minute, zonelessContainerTime: match.ZoneSpread}

// openFor adds the blocks in which an event can be, by any reading of it.
func (x *Index) openFor(e *event.Event) error {
	untimed := !e.StatedTime().Valid || x.hasFormat1 // format 1 knew fewer shapes, and may have stored it with no time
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
	kind := ownTime
	if origin == event.FromContainer && e.Context.Zoneless() {
		kind = zonelessContainerTime
	} else if origin == event.FromContainer {
		kind = containerTime
	}
	u, margin := &x.unread, margins[kind]
	gap := &u.gaps[kind]
	if !t.Valid || len(u.stretches) == 0 || gap.from < t.Millis && t.Millis < gap.to {
		return nil
	}
	if err := x.open(func(s stretch) bool { return x.reach(s, margin).Holds(t) }); err != nil {
		return err
	}
	gap.from, gap.to = math.MinInt64, math.MaxInt64
	for _, s := range u.stretches {
		if reach := x.reach(s, margin); reach.IsZero() {
			continue
		} else if reach.To.Millis < t.Millis {
			gap.from = max(gap.from, reach.To.Millis)
		} else {
			gap.to = min(gap.to, reach.From.Millis)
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
		// A log runs forwards or backwards, so the next block that it needs is a neighbour.
		for _, next := range [...]int{i - 1, i + 1} {
			if u.readingAhead < maxAhead && s.block != nil && next >= 0 && next < len(u.stretches) && x.readAhead(&u.stretches[next]) {
				u.readingAhead++
			}
		}
		inside, err := x.openStretch(s)
		u.stretches = slices.Replace(u.stretches, i, i+1, inside...)
		if err != nil {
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
		read = <-s.ahead
		x.unread.readingAhead--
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
