package ingest

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A run's manifest keeps each input's series, so a hostile or filtered log must not make them large.
const (
	maxSeries = 50_000
	maxRanges = 1024 // of one series
)

// A Series says which lines of one recorder's session were seen.
type Series struct {
	Session string `json:"session"`
	Server  string `json:"server"`
	Seen    Ranges `json:"seq"`
}

// NameSeries names a session after the time of its first line, which is then known even if that line is gone.
func NameSeries(first time.Time, random string) string {
	return strconv.FormatInt(first.UnixMilli(), 10) + "-" + random
}

// Began returns the time of the session's first line. It is null if NameSeries did not name the session.
func (s Series) Began() Time {
	digits, _, found := strings.Cut(s.Session, "-")
	millis, err := strconv.ParseInt(digits, 10, 64)
	if !found || err != nil {
		return Time{}
	}
	return TimeOf(time.UnixMilli(millis))
}

// A Range is the numbers from First to Last.
type Range struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

// Ranges is a set of numbers.
type Ranges []Range

// Merged returns the same set in order, with a hole between each range and the next. It reuses the memory of rs.
func (rs Ranges) Merged() Ranges {
	slices.SortFunc(rs, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	merged := rs[:0]
	for _, r := range rs {
		merged = merged.with(r)
	}
	return merged
}

// with appends r, or widens the last range if the two touch.
func (rs Ranges) with(r Range) Ranges {
	if len(rs) > 0 {
		if last := &rs[len(rs)-1]; r.First <= last.Last+1 && last.First <= r.Last+1 {
			*last = Range{min(last.First, r.First), max(last.Last, r.Last)}
			return rs
		}
	}
	return append(rs, r)
}

// noteSeries notes the current event, if it is a recorder's line.
func (m *mapper) noteSeries() {
	session, server, seq := m.matcher.RecorderLine()
	if seq == 0 {
		return
	}
	if n := len(m.out.series); n == 0 || m.out.series[n-1].Session != string(session) {
		m.out.series = append(m.out.series, Series{Session: m.names.of(session), Server: m.names.of(server)})
	}
	last := &m.out.series[len(m.out.series)-1]
	last.Seen = last.Seen.with(Range{seq, seq})
}

// A seriesTally gathers an input's series by session. The zero value is ready for use.
type seriesTally struct{ sessions map[string]*Series }

func (t *seriesTally) add(parts []Series) {
	if t.sessions == nil {
		t.sessions = map[string]*Series{}
	}
	for _, part := range parts {
		s := t.sessions[part.Session]
		if s == nil {
			if len(t.sessions) < maxSeries && part.Began().Valid {
				t.sessions[part.Session] = &part
			}
			continue
		}
		for _, r := range part.Seen {
			if len(s.Seen) == cap(s.Seen) { // shuffled rows leave many ranges that later ones join
				s.Seen = s.Seen.Merged()
				s.Seen = slices.Grow(s.Seen, len(s.Seen))
			}
			s.Seen = s.Seen.with(r)
		}
	}
}

func (t *seriesTally) finish() (all []Series) {
	for _, session := range slices.Sorted(maps.Keys(t.sessions)) {
		s := *t.sessions[session]
		s.Seen = s.Seen.Merged()
		if extra := len(s.Seen) - maxRanges; extra > 0 { // merge the oldest: a new hole is most likely among the latest
			s.Seen[extra].First = s.Seen[0].First
			s.Seen = s.Seen[extra:]
		}
		all = append(all, s)
	}
	return all
}
