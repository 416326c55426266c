package match

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"

	"trailctl/internal/event"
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
	byNames []namesakes
	lanes   map[laneKey]*lane
	usable  map[usableKey][]view
}

// Namesakes are the twins whose contexts differ at most in their times.
type namesakes struct {
	*route
	layers event.Context
	ids    []ID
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
	g := &group{Log: l, waiters: waiters, owners: map[ID]*waiter{}, lanes: map[laneKey]*lane{}, usable: map[usableKey][]view{}}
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
	return id != None && x.at(id).hash == w.hash && !g.Has(id) && g.owners[id] == nil &&
		(!identical || x.identical(&w.packed, &g.times, &x.at(id).packed, &x.times)) && g.allows(w, id) &&
		g.give(w, id, !w.partner.Waits() || g.waiter(w.partner).sure || g.pins(w.route, x.at(id).route))
}

// choose gives a waiter the first free occurrence that meets a preference.
func (g *group) choose(w *waiter, p preference, taken cursors) bool {
	x := g.index
	if p.byPartner && !w.partner.Waits() {
		return false
	}
	for _, v := range g.viewsFor(w.route, p.byPartner) {
		if p.identical && v.names != x.routeOf(&w.packed).names {
			continue
		}
		passed := func(id ID) bool {
			h := x.at(id)
			return g.owners[id] != nil || p.expected && h.state&expected == 0 || p.fresh && !v.sure && h.lastLog() > 0
		}
		for id := range g.window(w, v, p.within, taken, passed) {
			h := x.at(id)
			if (p.within == anyTime || abs(h.time.millis()-w.time.millis()) <= p.within) &&
				(!p.identical || x.identical(&w.packed, &g.times, &h.packed, &x.times)) && g.allows(w, id) {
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

// A lane is the twins of one route, sorted so that those which an event can be lie side by side.
type lane struct {
	laneKey
	items []laneItem
}

type laneKey struct {
	names     routeID
	transport event.Transport // whose time both sides have, if any
	byPartner bool
}

type laneItem struct {
	class, time int64
	id          ID
}

// A view is a lane as the events of one route see it.
type view struct {
	*lane
	sure     bool
	zoneless bool
}

type usableKey struct {
	route     routeID
	byPartner bool
}

// pins reports whether the times of two routes tell identical events apart.
func (g *group) pins(logged, registered routeID) bool {
	ours, theirs := g.index.routes.at(logged), g.index.routes.at(registered)
	g.logged, g.registered = ours.layers(g.logged), theirs.layers(g.registered)
	_, shared := sharedTime(g.logged, g.registered)
	return shared || ours.dated && ours.names == theirs.names
}

// viewsFor returns the lanes in which an event of a route can have a match.
func (g *group) viewsFor(logged routeID, byPartner bool) []view {
	x := g.index
	views, known := g.usable[usableKey{logged, byPartner}]
	if known {
		return views
	}
	names := func(id ID) routeID { return x.routeOf(&x.at(id).packed).names }
	if g.byNames == nil {
		sorted := slices.SortedStableFunc(slices.Values(g.twins), func(a, b ID) int { return cmp.Compare(names(a), names(b)) })
		for ids := range runs(sorted, func(a, b ID) bool { return names(a) == names(b) }) {
			r := x.routes.at(names(ids[0]))
			g.byNames = append(g.byNames, namesakes{r, r.layers(nil), ids})
		}
	}
	ours := x.routes.at(logged)
	layers := ours.layers(nil)
	for _, theirs := range g.byNames {
		if !ours.part.fits(theirs.part) || !Compatible(layers, theirs.layers, g.usual) {
			continue
		}
		transport, shared := sharedTime(layers, theirs.layers)
		if shared && byPartner {
			continue
		}
		zoneless := shared && (layers.Find(transport).Clock.Valid || theirs.layers.Find(transport).Clock.Valid)
		views = append(views, view{g.laneOf(laneKey{theirs.names, transport, byPartner}, theirs.ids), g.pins(logged, theirs.names), zoneless})
	}
	g.usable[usableKey{logged, byPartner}] = views
	return views
}

func (g *group) laneOf(key laneKey, ids []ID) *lane {
	x, found := g.index, g.lanes[key]
	if found != nil {
		return found
	}
	found = &lane{key, make([]laneItem, len(ids))}
	for i, id := range ids {
		var partner *packed
		if other := x.Partner(id); other != None {
			partner = &x.at(other).packed
		}
		found.items[i] = g.placeIn(key, &x.at(id).packed, &x.times, partner)
		found.items[i].id = id
	}
	slices.SortStableFunc(found.items, compareItems)
	g.lanes[key] = found
	return found
}

func compareItems(a, b laneItem) int {
	return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.time, b.time))
}

// placeIn returns where an event sorts in a lane. Times that can be equal, with
// or without a zone, differ by whole quarter hours, and so share a class.
func (g *group) placeIn(key laneKey, p *packed, times *list[int64], partner *packed) laneItem {
	switch {
	case key.transport != "":
		g.registered = g.index.unpack(g.registered, p, times)
		layer := g.registered.Find(key.transport)
		millis := cmp.Or(layer.Clock, layer.Time).Millis
		return laneItem{class: (millis%zoneStep + zoneStep) % zoneStep, time: millis}
	case key.byPartner && partner != nil:
		return laneItem{class: 1 + int64(partner.hash[0]), time: p.time.millis()}
	}
	return laneItem{time: p.time.millis()}
}

// cursors remember how far into a window all is passed, so that the next event need not look again.
type cursors map[cursorKey]int

type cursorKey struct {
	view
	start int
}

// window yields the occurrences of a lane that are near enough to w and not passed.
// What is passed once must stay so for as long as the cursors are kept.
func (g *group) window(w *waiter, v view, within int64, c cursors, passed func(ID) bool) iter.Seq[ID] {
	return func(yield func(ID) bool) {
		var partner *packed
		if w.partner.Waits() {
			partner = &g.waiter(w.partner).packed
		}
		at := g.placeIn(v.laneKey, &w.packed, &g.times, partner)
		from, to := at, at
		switch {
		case v.zoneless:
			from.time, to.time = at.time-ZoneSpread.Milliseconds(), at.time+ZoneSpread.Milliseconds()
		case v.transport != "":
		case within == anyTime:
			from.time, to.time = math.MinInt64, math.MaxInt64
		default:
			from.time, to.time = at.time-within, at.time+within
		}
		key := cursorKey{v, sort.Search(len(v.items), func(i int) bool { return compareItems(v.items[i], from) >= 0 })}
		for i := key.start; ; i++ {
			if i = max(i, key.start+c[key]); i >= len(v.items) || compareItems(v.items[i], to) > 0 {
				return
			}
			if id := v.items[i].id; !passed(id) && !yield(id) {
				return
			} else if i == key.start+c[key] && passed(id) {
				c[key]++
			}
		}
	}
}
