package reconcile

import (
	"slices"
	"time"

	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/reconcile/internal/audit"
)

// A format1Span is the stretch of a trail that is in format 1. That format stored no
// other events, so one from that stretch that the trail lacks is no finding.
type format1Span struct {
	exists bool
	calls  event.Span // what its runs cover
	until  event.Time // when the last of them was made

	mapped bool // some run had a mapping or shapes, so it may have seen what format 1 otherwise could not

	continued bool       // a trusted run in format 2 follows
	later     event.Span // what those cover
}

func format1SpanOf(runs []*audit.Run) (s format1Span) {
	for _, r := range runs {
		switch {
		case r.Fault != nil || r.Later:
		case r.Checkpoint.Statement.IsFormat1():
			s.exists, s.until = true, event.TimeOf(r.Manifest.CreatedAt)
			s.calls.Join(r.Manifest.Past)
			s.mapped = s.mapped || len(r.Manifest.Reading.Map)+len(r.Manifest.Reading.Shapes) > 0
		case r.Vouches():
			s.continued = true
			s.later.Join(r.Covers)
		}
	}
	return s
}

// holds reports whether an other event of time t may have been read by a run that could not store it.
func (s format1Span) holds(t event.Time) bool {
	return s.exists && (!s.continued || s.calls.Holds(t) || t.Valid && t.Millis <= s.until.Millis && !s.later.Surrounds(t))
}

// skips reports whether format 1 could not see an entry of a log. It stored a
// response with no request, except in the first minute of a log.
func (s format1Span) skips(e *event.Entry, log *inputLog) bool {
	t := e.First().Time
	if e.NewSinceFormat1 && !s.mapped {
		return s.holds(t) && (!t.Valid || t.Millis <= s.until.Millis)
	} else if e.Kind == event.Call {
		return false
	}
	if e.Role == event.LoneResponse && t.Valid && t.UTC().Sub(log.Span.From.UTC()) >= time.Minute {
		return false
	}
	return s.holds(t) || !t.Valid && log.hasFormat1 && e.Role != event.LoneResponse
}

// hasFormat1 reports whether a log, just settled, has any call of a run in format 1.
func (c *comparedLog) hasFormat1(l *compare.Log) bool {
	return c.format1.exists && slices.ContainsFunc(c.index.Blocks, func(b *compare.Block) bool {
		for id := b.First; id < b.End && b.Run().Checkpoint.Statement.IsFormat1(); id++ {
			if l.Has(id) {
				return true
			}
		}
		return false
	})
}
