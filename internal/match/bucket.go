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

// A bucket holds free occurrences of one hash that a logged event could match: they
// have one form, and the hosts and sources that both forms have are the same. It is
// sorted so that those whose times can agree with the event's lie side by side.
type bucket struct {
	formPair
	items []bucketItem
}

// A formPair says how events of one form are compared with occurrences of another.
type formPair struct {
	logged, registered *form
	transport          event.Transport // whose time both have, if any
	byPartner          bool
}

type bucketItem struct {
	class, time int64 // the sort key; see sortKey
	id          ID
}

// A view is a bucket, and what its times mean for the events of one route.
type view struct {
	*bucket
	sure     bool // the times tell identical events apart
	zoneless bool // either side's time has no zone
}

type viewKey struct {
	route     routeID
	byPartner bool
}

// timesTellApart reports whether the times of two routes tell identical events apart.
func (g *group) timesTellApart(logged, registered routeID) bool {
	ours, theirs := g.index.routes.at(logged), g.index.routes.at(registered)
	_, shared := sharedTime(ours.form.layers, theirs.form.layers)
	return shared || ours.dated && ours.names == theirs.names
}

// viewsFor returns the buckets in which an event of a route can have a match: at most one for each form.
func (g *group) viewsFor(logged routeID, byPartner bool) []view {
	x := g.index
	views, known := g.views[viewKey{logged, byPartner}]
	if known {
		return views
	}
	formOf := func(id ID) *form { return x.routeAt(id).form }
	if g.byForm == nil {
		sorted := slices.SortedStableFunc(slices.Values(g.free), func(a, b ID) int { return cmp.Compare(formOf(a).number, formOf(b).number) })
		g.byForm = slices.Collect(chunksBy(sorted, func(a, b ID) bool { return formOf(a) == formOf(b) }))
	}
	ours := x.routes.at(logged)
	for _, ids := range g.byForm {
		theirs := formOf(ids[0])
		transport, shared := sharedTime(ours.form.layers, theirs.layers)
		if !ours.form.part.fits(theirs.part) || !Compatible(ours.form.layers, theirs.layers, g.usual) || shared && byPartner {
			continue
		}
		key := formPair{ours.form, theirs, transport, byPartner}
		if found := g.bucketsOf(key, ids)[g.sharedNames(key, ours)]; found != nil {
			zoneless := shared && (ours.form.layers.Find(transport).Clock.Valid || theirs.layers.Find(transport).Clock.Valid)
			views = append(views, view{found, shared || ours.dated && ours.form == theirs, zoneless})
		}
	}
	g.views[viewKey{logged, byPartner}] = views
	return views
}

// sharedNames returns those of a route's hosts and sources that both of two forms have.
func (g *group) sharedNames(key formPair, r *route) string {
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

// bucketsOf sorts the occurrences of one form into buckets, by their sharedNames.
func (g *group) bucketsOf(key formPair, ids []ID) map[string]*bucket {
	x, byNames := g.index, g.buckets[key]
	if byNames != nil {
		return byNames
	}
	byNames = map[string]*bucket{}
	for _, id := range ids {
		var partner *packed
		if other := x.Partner(id); other != None {
			partner = new(x.stored.packed(other))
		}
		item, names := g.sortKey(key, x.stored.packed(id), &x.times, partner), g.sharedNames(key, x.routeAt(id))
		item.id = id
		if byNames[names] == nil {
			byNames[names] = &bucket{formPair: key}
		}
		byNames[names].items = append(byNames[names].items, item)
	}
	for _, l := range byNames {
		slices.SortStableFunc(l.items, compareItems)
	}
	g.buckets[key] = byNames
	return byNames
}

func compareItems(a, b bucketItem) int {
	return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.time, b.time))
}

// sortKey returns where an event sorts in a bucket. Times that can be equal, with
// or without a zone, differ by whole quarter hours, and so share a class.
func (g *group) sortKey(key formPair, p packed, times *narrow.List, partner *packed) bucketItem {
	switch {
	case key.transport != "":
		g.registered = g.index.unpack(g.registered, p, times)
		layer := g.registered.Find(key.transport)
		millis := cmp.Or(layer.Clock, layer.Time).Millis
		return bucketItem{class: (millis%zoneStep + zoneStep) % zoneStep, time: millis}
	case key.byPartner && partner != nil:
		return bucketItem{class: 1 + int64(partner.hash[0]), time: p.time.millis()}
	}
	return bucketItem{time: p.time.millis()}
}

// cursors count the skipped occurrences at the start of each window, so that the next event starts after them.
type cursors map[cursorKey]int

type cursorKey struct {
	view
	start int
}

// window yields the occurrences of a bucket that are near enough to w and not skipped.
// Once skip is true for an occurrence, it must stay true for as long as the cursors are kept.
func (g *group) window(w *waiter, v view, within int64, c cursors, skip func(ID) bool) iter.Seq[ID] {
	return func(yield func(ID) bool) {
		var partner *packed
		if w.partner.Waits() {
			partner = &g.waiter(w.partner).packed
		}
		at := g.sortKey(v.formPair, w.packed, &g.times, partner)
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
			i = max(i, key.start+c[key])
			if i >= len(v.items) || compareItems(v.items[i], to) > 0 {
				return
			}
			if id := v.items[i].id; !skip(id) && !yield(id) {
				return
			} else if i == key.start+c[key] && skip(id) {
				c[key]++
			}
		}
	}
}
