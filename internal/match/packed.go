package match

import (
	"encoding/binary"
	"math"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/narrow"
)

// A packed is an occurrence in little space. Its context is split into a route,
// which many occurrences share, and its times, which lie in a list.
type packed struct {
	hash    fingerprint
	route   routeID
	timesAt uint32
	time    moment
}

// A moment is an event.Time in half the space, aligned so that a packed has no padding.
type moment [2]uint32

// noTime stands for no time. It sorts first, and is far from any time.
const noTime = math.MinInt64 / 2

func momentAt(millis int64) moment { return moment{uint32(millis), uint32(millis >> 32)} }

func (m moment) millis() int64 { return int64(m[0]) | int64(m[1])<<32 }

func millisOf(t event.Time) int64 {
	if !t.Valid {
		return noTime
	}
	return t.Millis
}

func timeOf(millis int64) event.Time {
	if millis == noTime {
		return event.Time{}
	}
	return event.At(millis)
}

// A route is all of an occurrence but its hash and the values of its times.
type route struct {
	encoded string // its part, and then its context with every time at zero
	times   uint8  // how many of them an occurrence keeps in a list
	form    *form
	origin  event.Origin // of the event's time, unless it is dated
	dated   bool

	// plain says that the context's only time is the event's time, and so needs no room.
	plain bool

	// Routes with the same encoded text form a chain. Its first route is names, which
	// two identical contexts therefore share. A next of zero ends the chain.
	names, next routeID
}

// A form is what the routes share that differ only in their hosts and sources. There are few.
type form struct {
	number int
	part   part
	layers event.Context // with one stand-in for every name
}

// layers writes the route's context over dst.
func (r *route) layers(dst event.Context) event.Context {
	d := event.NewDecoder(r.encoded[1:])
	return d.AppendLayers(dst[:0])
}

type routeID uint32

// A part tells an event's first call from its others. How many calls an event
// holds depends on the reading, so only the first stands for the event itself.
type part uint8

const (
	firstPart part = iota
	furtherPart
	unknownPart
)

func partOf(e *event.Event) part {
	switch e.Part {
	case 0:
		return firstPart
	case event.UnknownPart:
		return unknownPart
	}
	return furtherPart
}

func (p part) fits(other part) bool { return p == other || p == unknownPart || other == unknownPart }

type routes struct {
	all     list[route]
	byNames map[string]routeID
	forms   map[string]*form

	layers event.Context // a buffer for of and formOf
	key    []byte
}

func newRoutes() routes { return routes{byNames: map[string]routeID{}, forms: map[string]*form{}} }

func (r *routes) at(id routeID) *route { return r.all.at(int(id)) }

// of returns an event's route, and adds it if it is new.
func (r *routes) of(e *event.Event) routeID {
	found := route{origin: e.TimeOrigin, dated: e.Dated(), plain: true}
	r.layers = append(r.layers[:0], e.Context...)
	for i := range r.layers {
		l := &r.layers[i]
		found.times += oneIf(l.Time.Valid) + oneIf(l.Clock.Valid)
		found.plain = found.plain && !l.Clock.Valid && (!l.Time.Valid || l.Time == e.Time)
		l.Time.Millis, l.Clock.Millis = 0, 0
	}
	r.key = event.AppendContext(append(r.key[:0], byte(partOf(e))), r.layers)
	fresh := routeID(r.all.length)
	first, known := r.byNames[string(r.key)]
	if !known {
		found.encoded, found.names = string(r.key), fresh
		found.form = r.formOf(&found)
		r.byNames[found.encoded] = fresh
		r.all.add(found)
		return fresh
	}
	for id := first; ; id = r.at(id).next {
		other := r.at(id)
		if other.origin == found.origin && other.dated == found.dated && other.plain == found.plain {
			return id
		}
		if other.next == 0 {
			found.encoded, found.form, found.names = other.encoded, other.form, other.names
			other.next = fresh
			r.all.add(found)
			return fresh
		}
	}
}

func (r *routes) formOf(found *route) *form {
	r.layers = found.layers(r.layers)
	for i := range r.layers {
		l := &r.layers[i]
		if l.Host != "" {
			l.Host = "?"
		}
		if l.Source != "" {
			l.Source = "?"
		}
	}
	r.key = event.AppendContext(append(r.key[:0], found.encoded[0]), r.layers)
	if r.forms[string(r.key)] == nil {
		r.forms[string(r.key)] = &form{len(r.forms), part(found.encoded[0]), slices.Clone(r.layers)}
	}
	return r.forms[string(r.key)]
}

func oneIf(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func (x *Index) routeOf(p packed) *route { return x.routes.at(p.route) }
func (x *Index) routeAt(id ID) *route    { return x.routes.at(x.stored.route(id)) }

// pack packs an event's occurrence, and adds its context's times to a list.
func (x *Index) pack(e *event.Event, hash fingerprint, times *narrow.List) packed {
	p := packed{hash: hash, route: x.routes.of(e), time: momentAt(millisOf(e.Time))}
	if x.routeOf(p).plain {
		return p
	}
	p.timesAt = uint32(times.Len())
	for i := range e.Context {
		for _, t := range [...]event.Time{e.Context[i].Time, e.Context[i].Clock} {
			if t.Valid {
				times.Add(t.Millis)
			}
		}
	}
	return p
}

// unpack writes an occurrence's context over dst.
func (x *Index) unpack(dst event.Context, p packed, times *narrow.List) event.Context {
	r, next := x.routeOf(p), int(p.timesAt)
	dst = r.layers(dst)
	for i := range dst {
		for _, t := range [...]*event.Time{&dst[i].Time, &dst[i].Clock} {
			switch {
			case !t.Valid:
			case r.plain:
				t.Millis = p.time.millis()
			default:
				t.Millis, next = times.At(next), next+1
			}
		}
	}
	return dst
}

// contextTime returns number i of the times of an occurrence's context.
func (x *Index) contextTime(p packed, times *narrow.List, i int) int64 {
	if x.routeOf(p).plain {
		return p.time.millis()
	}
	return times.At(int(p.timesAt) + i)
}

// identical reports whether two occurrences of one hash have the same context and part.
func (x *Index) identical(a packed, aTimes *narrow.List, b packed, bTimes *narrow.List) bool {
	r := x.routeOf(a)
	same := r.names == x.routeOf(b).names
	for i := 0; same && i < int(r.times); i++ {
		same = x.contextTime(a, aTimes, i) == x.contextTime(b, bTimes, i)
	}
	return same
}

// contextKey returns what identical occurrences share, and no others.
func (x *Index) contextKey(p packed, times *narrow.List) fingerprint {
	r, key := x.routeOf(p), make([]byte, 0, 64)
	for _, word := range [...]uint32{p.hash[0], p.hash[1], p.hash[2], uint32(r.names)} {
		key = binary.LittleEndian.AppendUint32(key, word)
	}
	for i := range int(r.times) {
		key = binary.LittleEndian.AppendUint64(key, uint64(x.contextTime(p, times, i)))
	}
	return fingerprintBytes(key)
}
