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
	from, to  int64 // no stretch touches the times from here to there
	untimed   bool  // some stretch may have events with no time
	begun     int   // how many are read ahead
}

// A stretch is some runs, a segment or a block. Opening one gives the next smaller.
type stretch struct {
	*trail.Extent
	runs    *vault.Part
	segment *vault.Segment
	block   *vault.Block
	ahead   chan blockRead // if its reading has begun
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

// reach returns the times that the stretch's events can have in another log.
func (s stretch) reach() event.Span {
	if s.Zoneless {
		return s.Span.Widened(match.ZoneSpread)
	}
	return s.Span
}

func stretchesOf(v *vault.Vault, parts []*vault.Part) (all []stretch) {
	for _, p := range parts {
		if p.Run == nil && p.Last > v.Pruned {
			all = append(all, stretch{Extent: p.Extent(), runs: p})
		} else if p.Run != nil {
			for _, segment := range p.Run.Segments() {
				all = append(all, stretch{Extent: &segment.Extent, segment: segment})
			}
		}
	}
	return all
}

// IsEmpty reports whether there is nothing, added or yet to be opened, that an event could match.
func (x *Index) IsEmpty() bool { return x.Len() == 0 && len(x.unread.stretches) == 0 }

// transportSkew is how far apart two transports' times for one event are looked for.
const transportSkew = time.Minute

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
		return x.open(func(s stretch) bool { return s.Untimed })
	}
	return err
}

func (x *Index) openAround(e *event.Event, t event.Time, origin event.Origin) error {
	u, span := &x.unread, event.Span{From: t, To: t}
	if origin == event.FromContainer && e.Context.Zoneless() {
		span = span.Widened(match.ZoneSpread)
	} else if origin == event.FromContainer {
		span = span.Widened(transportSkew)
	}
	if span.IsZero() || len(u.stretches) == 0 || u.from <= span.From.Millis && span.To.Millis <= u.to {
		return nil
	}
	if err := x.open(func(s stretch) bool { return s.reach().Overlaps(span) }); err != nil {
		return err
	}
	u.from, u.to = math.MinInt64, math.MaxInt64
	for _, s := range u.stretches {
		if reach := s.reach(); reach.IsZero() {
			continue
		} else if reach.To.Millis < span.From.Millis {
			u.from = max(u.from, reach.To.Millis+1)
		} else {
			u.to = min(u.to, reach.From.Millis-1)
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
			inside = append(inside, stretch{Extent: &b.Extent, segment: s.segment, block: b})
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
