package reconcile

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"trailctl/internal/event"
)

// An Episode is findings of one verdict and kind that lie close in time on one host.
// Its rows are all those with its verdict, kind and cause, in its span, and with its
// host and actor if it has only one. That does not hold if it is Scattered.
type Episode struct {
	Verdict  Verdict   `json:"verdict"`
	Kind     Kind      `json:"kind"`
	Cause    CauseKind `json:"cause,omitempty"` // the one of Summary.Causes that it is grouped under
	Findings int64     `json:"findings"`
	Span     Span      `json:"span"` // from the first finding to the last; empty if they have no time

	// Scattered says that this is what remains of its verdict, kind and cause beside the larger episodes.
	Scattered bool `json:"scattered"`

	Hosts  Shares `json:"hosts"`
	Actors Shares `json:"actors"`
	Tools  Shares `json:"tools"` // of other events, their methods

	// Search has the arguments with which trailctl shows the trail's calls around then.
	Search []string `json:"search"`
}

const (
	episodeGap     = 15 * time.Minute // the longest pause within an episode, until there are too many
	episodesPerSet = 4
	episodeActors  = 3 // a stretch with more is one episode, and not one for each
	setHosts       = 64
	setStretches   = 512
)

// A cluster sums up some findings.
type cluster struct {
	findings             int64
	span                 event.Span
	hosts, actors, tools counts
}

func (c *cluster) add(f *Finding) {
	c.findings++
	c.span.Add(f.Record.Time)
	c.hosts.add(f.Host, 1)
	c.actors.add(f.Record.Actor, 1)
	if f.Kind == AboutEvent {
		c.tools.add(f.Method, 1)
	} else {
		c.tools.add(f.Record.Tool, 1)
	}
}

func (c *cluster) join(other *cluster) {
	c.findings += other.findings
	c.span.Join(other.span)
	c.hosts.join(&other.hosts)
	c.actors.join(&other.actors)
	c.tools.join(&other.tools)
}

// A stretch is findings on one host with no long pause between them.
type stretch struct {
	cluster
	byActor map[string]*cluster // nil if there are too many
}

func newStretch() *stretch { return &stretch{byActor: map[string]*cluster{}} }

func (s *stretch) add(f *Finding) {
	s.cluster.add(f)
	if part := s.partOf(f.Record.Actor); part != nil {
		part.add(f)
	}
}

func (s *stretch) join(other *stretch) {
	s.cluster.join(&other.cluster)
	if other.byActor == nil {
		s.byActor = nil
	}
	for actor, theirs := range other.byActor {
		if part := s.partOf(actor); part != nil {
			part.join(theirs)
		}
	}
}

func (s *stretch) partOf(actor string) *cluster {
	switch {
	case s.byActor == nil || s.byActor[actor] != nil:
	case len(s.byActor) == episodeActors:
		s.byActor = nil
	default:
		s.byActor[strings.Clone(actor)] = new(cluster)
	}
	return s.byActor[actor]
}

// hostStretches has the stretches of one host.
type hostStretches struct {
	timed   []*stretch // in order, and over the gap apart
	untimed *stretch
}

// An episodeSet gathers the findings of one verdict, kind and cause, in any order and in bounded memory.
type episodeSet struct {
	gap       int64 // in milliseconds
	byHost    map[string]*hostStretches
	stretches int
	rest      cluster // on the hosts that there is no room for
}

func newEpisodeSet() *episodeSet {
	return &episodeSet{gap: episodeGap.Milliseconds(), byHost: map[string]*hostStretches{}}
}

// stretchesOf returns nil for a host that there is no room for.
func (e *episodeSet) stretchesOf(host string) *hostStretches {
	if e.byHost[host] == nil && len(e.byHost) < setHosts && e.rest.findings == 0 {
		e.byHost[strings.Clone(host)] = &hostStretches{untimed: newStretch()}
	}
	return e.byHost[host]
}

func (e *episodeSet) add(f *Finding) {
	l, t := e.stretchesOf(f.Host), f.Record.Time
	if l == nil {
		e.rest.add(f)
		return
	}
	if !t.Valid {
		l.untimed.add(f)
		return
	}
	i, _ := slices.BinarySearchFunc(l.timed, t.Millis, func(s *stretch, t int64) int { return cmp.Compare(s.span.To.Millis+e.gap, t) })
	if i == len(l.timed) || t.Millis < l.timed[i].span.From.Millis-e.gap {
		l.timed = slices.Insert(l.timed, i, newStretch())
		e.stretches++
	}
	l.timed[i].add(f)
	e.bridge(l, i)
	for e.stretches > setStretches {
		e.gap *= 2
		e.bridgeAll()
	}
}

// bridge joins to a stretch those after it that are within the gap.
func (e *episodeSet) bridge(l *hostStretches, i int) {
	for i+1 < len(l.timed) && l.timed[i+1].span.From.Millis-l.timed[i].span.To.Millis <= e.gap {
		l.timed[i].join(l.timed[i+1])
		l.timed = slices.Delete(l.timed, i+1, i+2)
		e.stretches--
	}
}

func (e *episodeSet) bridgeAll() {
	for _, l := range e.byHost {
		for i := 0; i < len(l.timed); i++ {
			e.bridge(l, i)
		}
	}
}

// join takes in another set's findings.
func (e *episodeSet) join(other *episodeSet) {
	for _, host := range slices.Sorted(maps.Keys(other.byHost)) {
		theirs, l := other.byHost[host], e.stretchesOf(host)
		if l == nil {
			for _, s := range append(theirs.timed, theirs.untimed) {
				e.rest.join(&s.cluster)
			}
			continue
		}
		l.untimed.join(theirs.untimed)
		l.timed = append(l.timed, theirs.timed...)
		e.stretches += len(theirs.timed)
		slices.SortFunc(l.timed, func(a, b *stretch) int { return cmp.Compare(a.span.From.Millis, b.span.From.Millis) })
	}
	e.rest.join(&other.rest)
	e.gap = max(e.gap, other.gap)
	e.bridgeAll()
}

// episodes returns the largest episodes, and one for all that remains. It can be called only once.
func (e *episodeSet) episodes() (episodes []Episode) {
	var all []*cluster
	for _, host := range slices.Sorted(maps.Keys(e.byHost)) {
		for _, s := range append(e.byHost[host].timed, e.byHost[host].untimed) {
			if s.byActor == nil {
				all = append(all, &s.cluster)
			}
			for _, actor := range slices.Sorted(maps.Keys(s.byActor)) {
				all = append(all, s.byActor[actor])
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *cluster) int {
		return cmp.Or(cmp.Compare(b.findings, a.findings), cmp.Compare(a.span.From.Millis, b.span.From.Millis))
	})
	remains := len(all) > episodesPerSet || e.rest.findings > 0
	for i, c := range all {
		if remains && i >= episodesPerSet-1 {
			e.rest.join(c)
		} else {
			episodes = append(episodes, c.episode(false))
		}
	}
	if remains {
		episodes = append(episodes, e.rest.episode(true))
	}
	return episodes
}

func (c *cluster) episode(scattered bool) Episode {
	return Episode{
		Findings: c.findings, Span: spanOf(c.span), Scattered: scattered,
		Hosts: c.hosts.shares(), Actors: c.actors.shares(), Tools: c.tools.shares(),
	}
}

// byImportance orders episodes: those with no likely cause first, then proof of a change,
// then damage to the vault, calls and other events, and then by size.
func byImportance(a, b Episode) int {
	first := func(a, b bool) int {
		switch {
		case a == b:
			return 0
		case a:
			return -1
		}
		return 1
	}
	return cmp.Or(
		first(a.Cause == "", b.Cause == ""), first(a.Verdict.Tampering(), b.Verdict.Tampering()),
		first(a.Verdict == Corrupt, b.Verdict == Corrupt), first(a.Kind != AboutEvent, b.Kind != AboutEvent), first(!a.Scattered, !b.Scattered),
		cmp.Compare(b.Findings, a.Findings), a.Span.From.Compare(b.Span.From),
		cmp.Compare(a.Verdict, b.Verdict), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Cause, b.Cause),
	)
}
