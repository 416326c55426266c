package reconcile

import (
	"context"
	"maps"
	"slices"

	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/match"
)

// A survey is the outline of the log beside that of the trail. Causes are fitted to it.
type survey struct {
	logged, covered event.Span
	servers, hosts  roster
	sharesCalls     bool                  // the log has some registered call
	lastUnchanged   map[string]event.Time // by host, of the calls that the log has as they were registered
}

// A roster says which servers, or which hosts, the trail and the log have in the scope.
type roster struct {
	inBoth             []string
	notLogged, unknown map[string]bool // those that only the trail has, and only the log
}

const (
	leastPattern = 3   // fewer entries than this show no pattern
	mostNames    = 100 // in a cause's flags
)

// A census counts one side's entries by server or by host.
type census map[string]*attendance

type attendance struct {
	entries, calls int
	span           event.Span
	logged         bool // the log has one of them
}

func (c census) add(name string, kind event.Kind, t event.Time, logged bool) {
	a := c[name]
	if a == nil {
		a = new(attendance)
		c[name] = a
	}
	if a.entries++; kind == event.Call {
		a.calls++
	}
	a.span.Add(t)
	a.logged = a.logged || logged
}

// expectedIn reports whether enough of the entries are in a span for their absence from it to be a pattern.
func (a *attendance) expectedIn(span event.Span) bool {
	return a.entries >= leastPattern && (a.span.IsZero() || a.span.Overlaps(span))
}

// countUnpaired takes the census of what only the log has.
func (c *comparedLog) countUnpaired(ctx context.Context) error {
	c.newServers, c.newHosts = census{}, census{}
	return c.leftovers.eachUnclaimed(ctx, 0, c.leftovers.At, func(_ int, e compare.Leftover) error {
		c.newServers.add(e.Record.Server, e.Kind, e.First().Time, true)
		c.newHosts.add(e.Stream.Host, e.Kind, e.First().Time, true)
		return nil
	})
}

func (c *comparedLog) survey() *survey {
	s := &survey{covered: c.covered, lastUnchanged: map[string]event.Time{}}
	if len(c.logs) == 0 {
		return s
	}
	servers, hosts := census{}, census{}
	has := func(id match.ID) bool {
		return id != match.None && (c.index.Matched(id) || c.leftovers.partnerOf(id).found)
	}
	for _, b := range c.index.Blocks {
		for row := range c.index.Rows(b) {
			if !c.isJudged(b, row) {
				continue
			}
			t, logged := c.index.Time(row.First()), slices.ContainsFunc(row.Events[:], has)
			s.sharesCalls = s.sharesCalls || logged && b.Segment.Kind == event.Call
			servers.add(row.Server, b.Segment.Kind, t, logged)
			hosts.add(row.Stream.Host, b.Segment.Kind, t, logged)
			if last := s.lastUnchanged[row.Stream.Host]; b.Segment.Kind == event.Call && t.Valid && (!last.Valid || t.Millis > last.Millis) &&
				!slices.ContainsFunc(row.Events[:], c.lacks) {
				s.lastUnchanged[row.Stream.Host] = t
			}
		}
	}
	newHosts := c.newHosts
	for _, l := range c.logs {
		if s.logged.Join(l.Span); l.Uncompared { // it may have other names for the same hosts
			newHosts = nil
		}
	}
	s.servers, s.hosts = s.rosterOf(servers, c.newServers), s.rosterOf(hosts, newHosts)
	return s
}

func (s *survey) rosterOf(registered, leftOver census) roster {
	r := roster{notLogged: map[string]bool{}, unknown: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(registered)) {
		switch a := registered[name]; {
		case name == "":
		case !a.logged && leftOver[name] == nil:
			if a.expectedIn(s.logged) {
				r.notLogged[name] = true
			}
		case a.calls > 0:
			r.inBoth = append(r.inBoth, name)
		}
	}
	for name, a := range leftOver {
		if name != "" && registered[name] == nil && a.expectedIn(s.covered) {
			r.unknown[name] = true
		}
	}
	if len(r.inBoth) == 0 || len(r.inBoth) > mostNames { // no flags could leave only the others out
		return roster{}
	}
	return r
}
