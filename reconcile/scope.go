package reconcile

import (
	"errors"
	"slices"
	"time"

	"trailctl/ingest"
	"trailctl/internal/trail"
)

// A Scope narrows a check or an export. The zero Scope is the whole trail.
type Scope struct {
	Since   time.Time // included
	Until   time.Time // not included
	Servers []string
}

func (s Scope) validate() error {
	if !s.Since.IsZero() && !s.Until.IsZero() && !s.Since.Before(s.Until) {
		return errors.New("--since must be before --until, which is not included; for one day, give that day and the next")
	}
	return nil
}

func (s Scope) timed() bool { return !s.Since.IsZero() || !s.Until.IsZero() }

func (s Scope) hasTime(t ingest.Time) bool {
	return !s.timed() || t.Valid && s.meets(trail.Span{From: t, To: t})
}

func (s Scope) hasServer(name string) bool {
	return len(s.Servers) == 0 || slices.Contains(s.Servers, name)
}

func (s Scope) has(t ingest.Time, server string) bool { return s.hasTime(t) && s.hasServer(server) }

// excludes reports whether an event is known to lie outside the scope. One with
// no time, or no server, is neither in it nor outside it.
func (s Scope) excludes(t ingest.Time, server string) bool {
	return t.Valid && !s.hasTime(t) || server != "" && !s.hasServer(server)
}

func (s Scope) meets(span trail.Span) bool {
	return !span.IsZero() &&
		(s.Since.IsZero() || !span.To.UTC().Before(s.Since)) &&
		(s.Until.IsZero() || span.From.UTC().Before(s.Until))
}

// needs reports whether a block or a segment can hold an event that the scope does not exclude.
func (s Scope) needs(e *trail.Extent) bool {
	return (e.Untimed || s.meets(e.Span)) && (e.AnyServer || slices.ContainsFunc(e.Servers, s.hasServer))
}
