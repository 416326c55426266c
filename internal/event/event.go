// Package event defines what every other package passes around: an [Event], its
// [Context], and the [Entry] that holds the events of one call or one other event.
//
// An event's hash and context are evidence, and no reading option changes them.
// All else here is a label, which depends on the shapes and options that it was read with.
package event

import (
	"slices"
	"strings"
)

// An Event is one log entry, unwrapped from its containers.
type Event struct {
	Raw     []byte // as logged, without its line ending; a vault keeps it only sealed
	Hash    Hash   // zero if there is no event
	CutHash *Hash  // of what Splunk's default cut would leave, if the event is longer
	Context Context

	// Time places the event. TimeOrigin says where it came from.
	Time       Time
	TimeOrigin Origin

	// Part says which of the event's calls this is, from 0. Few events hold several.
	Part int16

	Line   int64 // where its entry starts in the input, from 1
	Offset int64 // the same in bytes, once decompressed and in UTF-8

	// Formers has the texts that the event was taken out of, if they were asked for.
	Formers []Former

	// Readings has what each other set of reading options makes of the event.
	Readings []Reading
}

// A Former is a text that an event was taken out of, such as its envelope. An earlier
// run that unwrapped or dropped less may have registered that text as the event.
type Former struct {
	Hash   Hash
	Layers int  // how many of the event's layers it has
	Piece  bool // it is, or wraps, only one piece of a split line
}

// UnknownPart is the Part of an event that was stored without one.
const UnknownPart = -1

// Exists reports whether e is an event, and not the empty place for one.
func (e *Event) Exists() bool { return !e.Hash.IsZero() }

// StatedTime returns the time that the event or its context states.
func (e *Event) StatedTime() Time {
	if e.TimeOrigin == FromNeighbour {
		return Time{}
	}
	return e.Time
}

// Dated reports whether the event's own text has a time, by any reading. Its hash then binds that time.
func (e *Event) Dated() bool {
	dated := e.Time.Valid && e.TimeOrigin == FromEvent
	for _, r := range e.Readings {
		dated = dated || r.Time.Valid && r.TimeOrigin == FromEvent
	}
	return dated
}

// A Reading is where one set of options places an event.
type Reading struct {
	Time       Time
	TimeOrigin Origin
	Server     string
}

// An Origin says where a label came from.
type Origin uint8

// The origins. A null label is FromEvent.
const (
	FromEvent     Origin = iota // the event itself, so its hash binds the value
	FromContainer               // a wrapper, such as Splunk's _time or host
	FromSession                 // another event, such as the connection's initialize
	FromOptions                 // a constant that the user set
	FromNeighbour               // the nearest event with a time, for one that has none
)

// A Context is what the containers say of an event: a Layer for each transport, outermost first.
type Context []Layer

// A Layer is what one transport says of an event. Any part can be absent.
type Layer struct {
	Transport    Transport
	Host, Source string

	// A time that is written with no zone has its Clock, read as if in UTC. Its
	// Time is then only what the reading's zone makes of it, and can be null.
	Time, Clock Time
}

// A Transport names a kind of container. Only layers of the same one are compared.
type Transport string

// The transports.
const (
	Splunk Transport = "splunk"
	Docker Transport = "docker"
	OTLP   Transport = "otlp"

	// Given is the layer in which the user names the host of a raw file.
	Given Transport = "given"

	// Innermost matches the innermost layer that has a time. It is used where a transport's name was not stored.
	Innermost Transport = "innermost"
)

// FieldTransport names the layer that holds, as its Source, a container's field
// that gave a call its time, server or actor. An edit of that field then shows.
func FieldTransport(field string) Transport { return Transport("field:" + field) }

// Field is the inverse of FieldTransport.
func (t Transport) Field() (name string, ok bool) { return strings.CutPrefix(string(t), "field:") }

// Timed reports whether the layer has a time, with or without a zone.
func (l *Layer) Timed() bool { return l.Time.Valid || l.Clock.Valid }

// Find returns a transport's layer, or nil.
func (c Context) Find(transport Transport) *Layer {
	for i := len(c) - 1; i >= 0; i-- {
		if c[i].Transport == transport || transport == Innermost && c[i].Timed() {
			return &c[i]
		}
	}
	return nil
}

// Timed reports whether any layer has a time.
func (c Context) Timed() bool { return c.Find(Innermost) != nil }

// Zoneless reports whether any layer has a time with no zone.
func (c Context) Zoneless() bool {
	return slices.ContainsFunc(c, func(l Layer) bool { return l.Clock.Valid })
}

// A Stream is where a container says that an event was logged. Either name can be empty.
type Stream struct{ Host, Source string }
