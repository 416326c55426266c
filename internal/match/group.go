package match

import (
	"math"
	"slices"
)

// A group is the waiting events and the free occurrences of one hash. They are
// matched greedily by preference, and then along augmenting paths, which makes
// the matching a largest one. Lanes keep both steps near linear.
type group struct {
	*Log
	waiters []*waiter // in order of time
	twins   []ID      // in order
	alone   bool      // the index has no other occurrence with the hash

	owners  map[ID]*waiter
	byForm  [][]ID // the twins, by their routes' forms
	shelves map[shelfKey]map[string]*lane
	usable  map[usableKey][]view
}

// A preference picks among events that have the same hash.
type preference struct {
	identical bool  // the context is the same
	byPartner bool  // and so is the call's other event
	within    int64 // milliseconds between their times
	expected  bool
	fresh     bool // no earlier log has the occurrence; this counts only where nothing else tells twins apart
}

const anyTime = math.MaxInt64 / 4

// preferences go from the best match to the worst that is still one.
var preferences = func() (all []preference) {
	for _, identical := range []bool{true, false} {
		for _, p := range []preference{{within: 0}, {within: 2_000}, {within: 60_000}, {within: anyTime}} {
			for _, p.byPartner = range []bool{true, false} {
				for i := range 4 {
					p.identical, p.expected, p.fresh = identical, i < 2, i%2 == 0
					all = append(all, p)
				}
			}
		}
	}
	return all
}()

func (l *Log) settleGroup(waiters []*waiter) {
	g := &group{Log: l, waiters: waiters, owners: map[ID]*waiter{}, shelves: map[shelfKey]map[string]*lane{}, usable: map[usableKey][]view{}}
	count := 0
	for id := range l.index.withHash(waiters[0].hash) {
		if count++; !l.Has(id) {
			g.twins = append(g.twins, id)
		}
	}
	slices.Reverse(g.twins)
	g.alone = count == 1
	left := slices.Clone(waiters)
	for i, p := range preferences {
		if len(left) == 0 || len(g.owners) == len(g.twins) {
			break
		}
		if i == 0 || p.identical != preferences[i-1].identical {
			left = slices.DeleteFunc(left, func(w *waiter) bool { return g.followPartner(w, p.identical) })
		}
		taken := cursors{}
		left = slices.DeleteFunc(left, func(w *waiter) bool { return g.choose(w, p, taken) })
	}
	for seen := newSearch(); len(left) > 0 && len(g.owners) < len(g.twins); left = left[1:] {
		if g.augment(left[0], seen) {
			seen = newSearch()
		}
	}
	g.finish()
}

func (g *group) give(w *waiter, id ID, sure bool) bool {
	w.match, w.sure, g.owners[id] = id, sure || g.alone, w
	return true
}

// followPartner matches an event with its call's own, if the call's other event is matched.
func (g *group) followPartner(w *waiter, identical bool) bool {
	partner := g.Resolve(w.partner)
	if partner == None {
		return false
	}
	x, id := g.index, g.index.Partner(partner)
	return id != None && x.held.hash(id) == w.hash && !g.Has(id) && g.owners[id] == nil &&
		(!identical || x.identical(w.packed, &g.times, x.held.packed(id), &x.times)) && g.allows(w, id) &&
		g.give(w, id, !w.partner.Waits() || g.waiter(w.partner).sure || g.pins(w.route, x.held.route(id)))
}

// choose gives a waiter the first free occurrence that meets a preference.
func (g *group) choose(w *waiter, p preference, taken cursors) bool {
	x := g.index
	if p.byPartner && !w.partner.Waits() {
		return false
	}
	for _, v := range g.viewsFor(w.route, p.byPartner) {
		if p.identical && v.logged != v.registered {
			continue
		}
		passed := func(id ID) bool {
			return g.owners[id] != nil || p.expected && !x.Expected(id) || p.fresh && !v.sure && x.Matched(id)
		}
		for id := range g.window(w, v, p.within, taken, passed) {
			h := x.held.packed(id)
			if (p.within == anyTime || abs(h.time.millis()-w.time.millis()) <= p.within) &&
				(!p.identical || x.identical(w.packed, &g.times, h, &x.times)) && g.allows(w, id) {
				return g.give(w, id, v.sure)
			}
		}
	}
	return false
}

func abs(n int64) int64 { return max(n, -n) }

// A search remembers the occurrences from which no augmenting path leads on.
type search struct {
	visited map[ID]bool
	cursors cursors
}

func newSearch() search { return search{map[ID]bool{}, cursors{}} }

// augment finds a match for w, if need be by moving other waiters on to other occurrences.
func (g *group) augment(w *waiter, s search) bool {
	for _, v := range g.viewsFor(w.route, false) {
		for id := range g.window(w, v, anyTime, s.cursors, func(id ID) bool { return s.visited[id] }) {
			if !g.allows(w, id) {
				continue
			}
			if s.visited[id] = true; g.owners[id] == nil || g.augment(g.owners[id], s) {
				return g.give(w, id, v.sure)
			}
		}
	}
	return false
}

// finish takes the matches, and notes those that may be copies of what an earlier log had.
func (g *group) finish() {
	x := g.index
	spare := slices.ContainsFunc(g.twins, func(id ID) bool { return g.owners[id] == nil && x.Matched(id) })
	for _, w := range g.waiters {
		if w.match == None {
			continue
		}
		if spare && !w.sure && !x.Matched(w.match) && w.time.millis() == never {
			g.guesses = append(g.guesses, w.match)
		}
		g.assign(w, w.match, w.sure)
	}
}
