package reconcile

import (
	"errors"
	"slices"
	"time"

	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A Scope narrows a check or an export. The zero Scope is the whole trail.
type Scope struct {
	Since   time.Time // included
	Until   time.Time // not included
	Servers []string
	Hosts   []string
}

func (s Scope) validate() error {
	if !s.Since.IsZero() && !s.Until.IsZero() && !s.Since.Before(s.Until) {
		return errors.New("--since must be before --until, which is not included; for one day, give that day and the next")
	}
	return nil
}

func (s Scope) timed() bool { return !s.Since.IsZero() || !s.Until.IsZero() }

func (s Scope) isWhole() bool { return !s.timed() && len(s.Servers)+len(s.Hosts) == 0 }

func (s Scope) hasTime(t event.Time) bool { return !s.timed() || s.meets(event.Span{From: t, To: t}) }

func among(names []string, name string) bool { return len(names) == 0 || slices.Contains(names, name) }

// has reports whether a registered entry is in the scope.
func (s Scope) has(e *event.Entry) bool {
	return s.hasLabel(e.First().Time, &compare.Label{Server: e.Record.Server, Stream: e.Stream})
}

func (s Scope) hasLabel(t event.Time, l *compare.Label) bool {
	return s.hasTime(t) && among(s.Servers, l.Server) && among(s.Hosts, l.Stream.Host)
}

// mayHave reports whether an event of a log's entry can be in the scope: whether
// its context, or any reading of it, puts it there, or nothing places it at all.
func (s Scope) mayHave(e *event.Entry, half int) bool {
	ev := e.Events()[half]
	inTime, placed := s.hasTime(ev.Time), ev.Time.Valid
	server := e.Record.Server == "" || among(s.Servers, e.Record.Server)
	host := e.Stream.Host == "" || among(s.Hosts, e.Stream.Host)
	for _, r := range ev.Readings {
		inTime = inTime || s.hasTime(r.Time)
		placed = placed || r.Time.Valid
		server = server || among(s.Servers, r.Server)
	}
	for _, l := range ev.Context {
		inTime = inTime || s.hasTime(l.Time)
		host = host || among(s.Hosts, l.Host)
	}
	return (inTime || !placed) && server && host
}

func (s Scope) meets(span event.Span) bool {
	return !span.IsZero() &&
		(s.Since.IsZero() || !span.To.UTC().Before(s.Since)) &&
		(s.Until.IsZero() || span.From.UTC().Before(s.Until))
}

// needs reports whether a block or a segment can hold an event that the scope may have.
func (s Scope) needs(e *trail.Extent) bool {
	return (e.Untimed || s.meets(e.Span)) && (e.AnyServer || slices.ContainsFunc(e.Servers, func(name string) bool { return among(s.Servers, name) }))
}
