package event

import (
	"fmt"
	"time"

	"trailctl/internal/instant"
)

// A Time is an instant to the millisecond. The zero Time is null.
type Time struct {
	Millis int64 // since the Unix epoch
	Valid  bool
}

// At returns the Time of so many milliseconds since the Unix epoch.
func At(millis int64) Time { return Time{millis, true} }

// TimeOf cuts t to the millisecond.
func TimeOf(t time.Time) Time { return At(t.UnixMilli()) }

// ParseTime reads a time in any spelling that a log may have. The zone, which
// may be nil, serves a text that has no zone or an ambiguous one.
func ParseTime(text string, zone *time.Location) (Time, error) {
	millis, err := instant.Parse([]byte(text), zone)
	if err != nil {
		return Time{}, fmt.Errorf("%.60q %w; write it like 2026-08-26T14:00:00Z", text, err)
	}
	return At(millis), nil
}

// UTC returns t as a time.Time.
func (t Time) UTC() time.Time { return time.UnixMilli(t.Millis).UTC() }

// String returns t as a record spells it, or "" if t is null.
func (t Time) String() string { return string(t.Append(make([]byte, 0, 32))) }

// Append appends what String returns.
func (t Time) Append(dst []byte) []byte {
	if !t.Valid {
		return dst
	}
	// The standard layout is several times faster than one with a fraction.
	utc := t.UTC()
	dst = utc.AppendFormat(dst, time.RFC3339)
	milli := utc.Nanosecond() / 1e6
	return append(dst[:len(dst)-1], '.', byte('0'+milli/100), byte('0'+milli/10%10), byte('0'+milli%10), 'Z')
}

func (t Time) appendJSON(dst []byte) []byte {
	if !t.Valid {
		return append(dst, "null"...)
	}
	return append(t.Append(append(dst, '"')), '"')
}

// AppendText appends what String returns.
func (t Time) AppendText(dst []byte) ([]byte, error) { return t.Append(dst), nil }

// MarshalText returns what String does.
func (t Time) MarshalText() ([]byte, error) { return t.Append(nil), nil }

// MarshalJSON returns a string, or null for the zero Time.
func (t Time) MarshalJSON() ([]byte, error) { return t.appendJSON(nil), nil }

// UnmarshalText reads what MarshalText writes, or any other time that has a zone.
func (t *Time) UnmarshalText(text []byte) (err error) {
	*t = Time{}
	if len(text) > 0 {
		*t, err = ParseTime(string(text), nil)
	}
	return err
}

// A Span runs from one time to another, both included. The zero Span is empty.
type Span struct {
	From Time `json:"from,omitzero"`
	To   Time `json:"to,omitzero"`
}

// IsZero reports whether s is empty.
func (s Span) IsZero() bool { return !s.From.Valid || !s.To.Valid }

// Add widens s to hold t, unless t is null.
func (s *Span) Add(t Time) {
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
func (s Span) Holds(t Time) bool {
	return t.Valid && !s.IsZero() && s.From.Millis <= t.Millis && t.Millis <= s.To.Millis
}

// Surrounds reports whether t is in s and at neither end. An export can be cut
// between two calls of the same instant, so the ends prove nothing.
func (s Span) Surrounds(t Time) bool { return s.Holds(t) && t != s.From && t != s.To }

// Overlaps reports whether some time is in both spans.
func (s Span) Overlaps(other Span) bool {
	return !s.IsZero() && !other.IsZero() && s.From.Millis <= other.To.Millis && other.From.Millis <= s.To.Millis
}

// Widened returns s with a margin at each end.
func (s Span) Widened(margin time.Duration) Span {
	if s.IsZero() {
		return s
	}
	return Span{At(s.From.Millis - margin.Milliseconds()), At(s.To.Millis + margin.Milliseconds())}
}
