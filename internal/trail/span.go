package trail

import "trailctl/ingest"

// A Span runs from one call's time to another's, both included. The zero Span is empty.
type Span struct {
	From ingest.Time `json:"from,omitzero"`
	To   ingest.Time `json:"to,omitzero"`
}

// IsZero reports whether s is empty.
func (s Span) IsZero() bool { return !s.From.Valid || !s.To.Valid }

// Add widens s to hold t, unless t is null.
func (s *Span) Add(t ingest.Time) {
	switch {
	case !t.Valid:
	case s.IsZero():
		*s = Span{t, t}
	case t.Millis < s.From.Millis:
		s.From = t
	case t.Millis > s.To.Millis:
		s.To = t
	}
}

// Join widens s to hold other.
func (s *Span) Join(other Span) {
	s.Add(other.From)
	s.Add(other.To)
}

// Holds reports whether t is in s.
func (s Span) Holds(t ingest.Time) bool {
	return t.Valid && !s.IsZero() && s.From.Millis <= t.Millis && t.Millis <= s.To.Millis
}

// Surrounds reports whether t is in s and at neither end. An export can be cut
// between two calls of the same instant, so the ends prove nothing.
func (s Span) Surrounds(t ingest.Time) bool { return s.Holds(t) && t != s.From && t != s.To }
