package reconcile

import (
	"context"
	"maps"
	"slices"

	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/match"
)

// An overview has the spans, servers and hosts of the log and of the trail. It shows which causes are possible.
type overview struct {
	logged, covered event.Span
	servers, hosts  nameSets
	sharesCalls     bool                  // the log has some registered call
	lastUnchanged   map[string]event.Time // by host, of the calls that the log has as they were registered
}

// nameSets says which servers, or which hosts, the trail and the log have in the scope.
type nameSets struct {
	inBoth             []string
	notLogged, unknown map[string]bool // those that only the trail has, and only the log
}

const (
	fewestForPattern = 3   // fewer entries than this show no pattern
	mostNames        = 100 // in a cause's flags
)

// statsByName counts one side's entries by server or by host.
type statsByName map[string]*nameStats

type nameStats struct {
	entries, calls int
	span           event.Span
	logged         bool // the log has one of them
}

func (c statsByName) add(name string, kind event.Kind, t event.Time, logged bool) {
	a := c[name]
	if a == nil {
		a = new(nameStats)
		c[name] = a
	}
	a.entries++
	if kind == event.Call {
		a.calls++
	}
	a.span.Add(t)
	a.logged = a.logged || logged
}

// expectedIn reports whether enough of the entries are in a span for their absence from it to be a pattern.
func (a *nameStats) expectedIn(span event.Span) bool {
	return a.entries >= fewestForPattern && (a.span.IsZero() || a.span.Overlaps(span))
}

// countUnpaired counts what only the log has, by server and by host.
func (c *comparedLog) countUnpaired(ctx context.Context) error {
	c.newServers, c.newHosts = statsByName{}, statsByName{}
	return c.leftovers.eachUnclaimed(ctx, 0, c.leftovers.At, func(_ int, e compare.Leftover) error {
		c.newServers.add(e.Record.Server, e.Kind, e.First().Time, true)
		c.newHosts.add(e.Stream.Host, e.Kind, e.First().Time, true)
		return nil
	})
}

func (c *comparedLog) overview() *overview {
	s := &overview{covered: c.covered, lastUnchanged: map[string]event.Time{}}
	if len(c.logs) == 0 {
		return s
	}
	servers, hosts := statsByName{}, statsByName{}
	has := func(id match.ID) bool {
		return id != match.None && (c.index.Matched(id) || c.leftovers.replacementOf(id).found)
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
			last := s.lastUnchanged[row.Stream.Host]
			isLatest := t.Valid && (!last.Valid || t.Millis > last.Millis)
			if b.Segment.Kind == event.Call && isLatest && !slices.ContainsFunc(row.Events[:], c.lacks) {
				s.lastUnchanged[row.Stream.Host] = t
			}
		}
	}
	newHosts := c.newHosts
	for _, l := range c.logs {
		s.logged.Join(l.Span)
		if l.Uncompared { // it may have other names for the same hosts
			newHosts = nil
		}
	}
	s.servers, s.hosts = s.compareNames(servers, c.newServers), s.compareNames(hosts, newHosts)
	return s
}

func (s *overview) compareNames(registered, leftOver statsByName) nameSets {
	r := nameSets{notLogged: map[string]bool{}, unknown: map[string]bool{}}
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
		return nameSets{}
	}
	return r
}
