package match

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"

	"trailctl/internal/event"
	"trailctl/internal/narrow"
)

// A lane is the twins of one form that agree in the names which an event of
// another form is compared on. Those that the event can be lie side by side.
type lane struct {
	shelfKey
	items []laneItem
}

// A shelf has the lanes between two forms, by the names that both have.
type shelfKey struct {
	logged, registered *form
	transport          event.Transport // whose time both have, if any
	byPartner          bool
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
	_, shared := sharedTime(ours.form.layers, theirs.form.layers)
	return shared || ours.dated && ours.names == theirs.names
}

// viewsFor returns the lanes in which an event of a route can have a match: at most one for each form.
func (g *group) viewsFor(logged routeID, byPartner bool) []view {
	x := g.index
	views, known := g.usable[usableKey{logged, byPartner}]
	if known {
		return views
	}
	formOf := func(id ID) *form { return x.routeAt(id).form }
	if g.byForm == nil {
		sorted := slices.SortedStableFunc(slices.Values(g.twins), func(a, b ID) int { return cmp.Compare(formOf(a).number, formOf(b).number) })
		g.byForm = slices.Collect(runs(sorted, func(a, b ID) bool { return formOf(a) == formOf(b) }))
	}
	ours := x.routes.at(logged)
	for _, ids := range g.byForm {
		theirs := formOf(ids[0])
		transport, shared := sharedTime(ours.form.layers, theirs.layers)
		if !ours.form.part.fits(theirs.part) || !Compatible(ours.form.layers, theirs.layers, g.usual) || shared && byPartner {
			continue
		}
		key := shelfKey{ours.form, theirs, transport, byPartner}
		if found := g.shelfOf(key, ids)[g.sharedNames(key, ours)]; found != nil {
			zoneless := shared && (ours.form.layers.Find(transport).Clock.Valid || theirs.layers.Find(transport).Clock.Valid)
			views = append(views, view{found, shared || ours.dated && ours.form == theirs, zoneless})
		}
	}
	g.usable[usableKey{logged, byPartner}] = views
	return views
}

// sharedNames returns those of a route's hosts and sources that both of two forms have.
func (g *group) sharedNames(key shelfKey, r *route) string {
	var names []byte
	g.logged = r.layers(g.logged)
	for i := range key.registered.layers {
		theirs := &key.registered.layers[i]
		shared := partsOf(theirs) & partsOf(key.logged.layers.Find(theirs.Transport))
		if shared&Host != 0 {
			names = event.AppendText(names, g.logged.Find(theirs.Transport).Host)
		}
		if shared&Source != 0 {
			names = event.AppendText(names, g.logged.Find(theirs.Transport).Source)
		}
	}
	return string(names)
}

func (g *group) shelfOf(key shelfKey, ids []ID) map[string]*lane {
	x, shelf := g.index, g.shelves[key]
	if shelf != nil {
		return shelf
	}
	shelf = map[string]*lane{}
	for _, id := range ids {
		var partner *packed
		if other := x.Partner(id); other != None {
			partner = new(x.held.packed(other))
		}
		item, names := g.placeIn(key, x.held.packed(id), &x.times, partner), g.sharedNames(key, x.routeAt(id))
		if item.id = id; shelf[names] == nil {
			shelf[names] = &lane{shelfKey: key}
		}
		shelf[names].items = append(shelf[names].items, item)
	}
	for _, l := range shelf {
		slices.SortStableFunc(l.items, compareItems)
	}
	g.shelves[key] = shelf
	return shelf
}

func compareItems(a, b laneItem) int {
	return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.time, b.time))
}

// placeIn returns where an event sorts in a lane. Times that can be equal, with
// or without a zone, differ by whole quarter hours, and so share a class.
func (g *group) placeIn(key shelfKey, p packed, times *narrow.List, partner *packed) laneItem {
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
		at := g.placeIn(v.shelfKey, w.packed, &g.times, partner)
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
