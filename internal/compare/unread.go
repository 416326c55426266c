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
}

// A stretch is a segment or, once that is open, one of its blocks.
type stretch struct {
	*trail.Extent
	segment *vault.Segment
	block   *vault.Block
}

// reach returns the times that the stretch's events can have in another log.
func (s stretch) reach() event.Span {
	if s.Zoneless {
		return s.Span.Widened(match.ZoneSpread)
	}
	return s.Span
}

func unreadOf(runs []*vault.Run) unread {
	u := unread{from: 1, untimed: true}
	for _, run := range runs {
		for _, segment := range run.Segments() {
			u.stretches = append(u.stretches, stretch{Extent: &segment.Extent, segment: segment})
		}
	}
	return u
}

// IsEmpty reports whether there is nothing, added or yet to be opened, that an event could match.
func (x *Index) IsEmpty() bool { return x.Len() == 0 && len(x.unread.stretches) == 0 }

// transportSkew is how far apart two transports' times for one event are looked for.
const transportSkew = time.Minute

// openFor adds the blocks in which an event can be, by any reading of it.
func (x *Index) openFor(e *event.Event) error {
	untimed := !e.StatedTime().Valid
	err := x.openAround(e, e.Time, e.TimeOrigin)
	for i := 0; err == nil && i < len(e.Readings); i++ {
		untimed = untimed || !e.Readings[i].Time.Valid
		err = x.openAround(e, e.Readings[i].Time, e.Readings[i].TimeOrigin)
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
	return x.open(func(s stretch) bool { return s.segment.Kind == event.SecondVersion })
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
		inside, err := x.openStretch(s)
		if u.stretches = slices.Replace(u.stretches, i, i+1, inside...); err != nil {
			if err := x.Damaged(s.segment.Run, err); err != nil {
				return err
			}
		}
	}
	return nil
}

func (x *Index) openStretch(s stretch) (inside []stretch, err error) {
	if s.block == nil {
		blocks, err := s.segment.Blocks()
		for _, b := range blocks {
			inside = append(inside, stretch{&b.Extent, s.segment, b})
		}
		return inside, err
	}
	if x.byPlace[placeOf(s.block)] != nil {
		return nil, nil
	}
	entries, err := s.block.Read()
	if err == nil {
		_, err = x.AddBlock(s.block, entries, nil)
	}
	return nil, err
}
