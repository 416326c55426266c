package match

import (
	"math"
	"slices"
)

// A group is the waiting events and the free occurrences of one hash. They are
// matched greedily by preference, and then along augmenting paths, which makes
// the matching a largest one. Buckets keep both steps near linear.
type group struct {
	*Log
	waiters []*waiter // in order of time
	free    []ID      // the occurrences that the log had not matched when the group began, in order
	alone   bool      // the index has no other occurrence with the hash

	owners  map[ID]*waiter
	byForm  [][]ID // the free occurrences, by their routes' forms
	buckets map[formPair]map[string]*bucket
	views   map[viewKey][]view
}

// A preference picks among events that have the same hash.
type preference struct {
	identical bool  // the context is the same
	byPartner bool  // and so is the call's other event
	within    int64 // milliseconds between their times
	expected  bool
	fresh     bool // no earlier log has the occurrence; this counts only where nothing else tells them apart
}

const anyTime = math.MaxInt64 / 4

// preferences go from the best match to the worst that is still one.
var preferences = func() (all []preference) {
	for _, identical := range []bool{true, false} {
		for _, within := range []int64{0, 2_000, 60_000, anyTime} {
			for _, byPartner := range []bool{true, false} {
				for _, expected := range []bool{true, false} {
					for _, fresh := range []bool{true, false} {
						all = append(all, preference{identical, byPartner, within, expected, fresh})
					}
				}
			}
		}
	}
	return all
}()

func (l *Log) settleGroup(waiters []*waiter) {
	g := &group{Log: l, waiters: waiters, owners: map[ID]*waiter{}, buckets: map[formPair]map[string]*bucket{}, views: map[viewKey][]view{}}
	count := 0
	for id := range l.index.withHash(waiters[0].hash) {
		count++
		if !l.Has(id) {
			g.free = append(g.free, id)
		}
	}
	slices.Reverse(g.free)
	g.alone = count == 1
	left := slices.Clone(waiters)
	for i, p := range preferences {
		if len(left) == 0 || len(g.owners) == len(g.free) {
			break
		}
		if i == 0 || p.identical != preferences[i-1].identical {
			left = slices.DeleteFunc(left, func(w *waiter) bool { return g.followPartner(w, p.identical) })
		}
		taken := cursors{}
		left = slices.DeleteFunc(left, func(w *waiter) bool { return g.choose(w, p, taken) })
	}
	seen := newSearch()
	for _, w := range left {
		if len(g.owners) < len(g.free) && g.augment(w, seen) {
			seen = newSearch()
		}
	}
	g.finish()
}

func (g *group) give(w *waiter, id ID, sure bool) {
	w.match, w.sure, g.owners[id] = id, sure || g.alone, w
}

// followPartner keeps a call's two events together. If the other one is matched, it
// gives w the other occurrence of the same registered call, and reports whether it could.
func (g *group) followPartner(w *waiter, identical bool) bool {
	partner := g.Resolve(w.partner)
	if partner == None {
		return false
	}
	x, id := g.index, g.index.Partner(partner)
	if id == None || x.stored.hash(id) != w.hash || g.Has(id) || g.owners[id] != nil {
		return false
	}
	if identical && !x.identical(w.packed, &g.times, x.stored.packed(id), &x.times) || !g.allows(w, id) {
		return false
	}
	g.give(w, id, !w.partner.Waits() || g.waiter(w.partner).sure || g.timesTellApart(w.route, x.stored.route(id)))
	return true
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
		skip := func(id ID) bool {
			return g.owners[id] != nil || p.expected && !x.Expected(id) || p.fresh && !v.sure && x.Matched(id)
		}
		for id := range g.window(w, v, p.within, taken, skip) {
			h := x.stored.packed(id)
			if (p.within == anyTime || abs(h.time.millis()-w.time.millis()) <= p.within) &&
				(!p.identical || x.identical(w.packed, &g.times, h, &x.times)) && g.allows(w, id) {
				g.give(w, id, v.sure)
				return true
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
			s.visited[id] = true
			if g.owners[id] == nil || g.augment(g.owners[id], s) {
				g.give(w, id, v.sure)
				return true
			}
		}
	}
	return false
}

// finish takes the matches, and notes those that may be copies of what an earlier log had.
func (g *group) finish() {
	x := g.index
	spare := slices.ContainsFunc(g.free, func(id ID) bool { return g.owners[id] == nil && x.Matched(id) })
	for _, w := range g.waiters {
		if w.match == None {
			continue
		}
		if spare && !w.sure && !x.Matched(w.match) && w.time.millis() == noTime {
			g.guesses = append(g.guesses, w.match)
		}
		g.assign(w, w.match, w.sure)
	}
}
