// Package match says when two events are the same, and assigns the events of a
// log to those of a trail. It does no I/O.
//
// An occurrence is an event's hash and its context. [Compatible] is the one rule
// for two of them. An [Index] holds the trail's occurrences, and a [Log] matches
// one input against it, one to one, leaving as few over as can be. [Pair] then
// finds which of the calls that are left are changed versions of each other.
package match

import (
	"slices"
	"time"

	"trailctl/internal/event"
)

// Parts is a set of the parts of a layer.
type Parts uint8

// The parts. A time has a Zone if it is written with one.
const (
	Time Parts = 1 << iota
	Zone
	Host
	Source
)

func partsOf(l *event.Layer) (parts Parts) {
	if l == nil {
		return 0
	}
	for i, has := range [...]bool{l.Timed(), l.Time.Valid && !l.Clock.Valid, l.Host != "", l.Source != ""} {
		if has {
			parts |= 1 << i
		}
	}
	return parts
}

// Usual holds, for each transport, the parts that some row of an input has. The zero Usual is empty.
type Usual struct {
	transports []event.Transport // few, so a search is quicker than a map
	parts      []Parts
	ofTimes    Parts
}

// Add counts one row's context in.
func (u *Usual) Add(c event.Context) {
	for i := range c {
		at, parts := slices.Index(u.transports, c[i].Transport), partsOf(&c[i])
		if at < 0 {
			at, u.transports, u.parts = len(u.parts), append(u.transports, c[i].Transport), append(u.parts, 0)
		}
		u.parts[at] |= parts
		u.ofTimes |= parts & (Time | Zone)
	}
}

func (u *Usual) of(transport event.Transport) Parts {
	if transport == event.Innermost {
		return u.ofTimes
	}
	if at := slices.Index(u.transports, transport); at >= 0 {
		return u.parts[at]
	}
	return 0
}

// Compatible reports whether a logged and a registered event, which have the
// same hash, can be one. No part of the context may differ that both have from
// the same transport. Nor may the logged one lack a part that is usual in its input.
func Compatible(logged, registered event.Context, usual Usual) bool {
	for i := range registered {
		theirs := &registered[i]
		ours := logged.Find(theirs.Transport)
		lacked, shared := partsOf(theirs)&^partsOf(ours), partsOf(theirs)&partsOf(ours)
		if lacked == Zone && ours.Time == theirs.Time {
			lacked = 0 // the reading's zone makes up for it
		}
		if lacked != 0 && lacked&usual.of(theirs.Transport) != 0 ||
			shared&Host != 0 && ours.Host != theirs.Host ||
			shared&Source != 0 && ours.Source != theirs.Source ||
			shared&Time != 0 && !timesAgree(ours, theirs) {
			return false
		}
	}
	return true
}

// Every zone in use is a whole number of quarter hours from UTC, within these bounds.
const (
	zoneStep   = int64(15 * time.Minute / time.Millisecond)
	mostBehind = int64(12 * time.Hour / time.Millisecond)
	mostAhead  = int64(14 * time.Hour / time.Millisecond)
)

// ZoneSpread is how far apart the instants can be that one time with no zone can mean.
const ZoneSpread = time.Duration(mostBehind+mostAhead) * time.Millisecond

// timesAgree compares two times. One with no zone equals one that is written the
// same, or that it can mean. No option can then turn a match into a mismatch.
func timesAgree(a, b *event.Layer) bool {
	switch {
	case a.Time.Valid && a.Time == b.Time:
		return true
	case a.Clock.Valid && b.Clock.Valid:
		return a.Clock == b.Clock
	case a.Clock.Valid:
		return canMean(a.Clock, b.Time)
	}
	return b.Clock.Valid && canMean(b.Clock, a.Time)
}

func canMean(clock, instant event.Time) bool {
	offset := clock.Millis - instant.Millis
	return offset%zoneStep == 0 && -mostBehind <= offset && offset <= mostAhead
}

// sharedTime returns the first transport from which both contexts have a time.
func sharedTime(logged, registered event.Context) (event.Transport, bool) {
	for i := range registered {
		if transport := registered[i].Transport; partsOf(&registered[i])&partsOf(logged.Find(transport))&Time != 0 {
			return transport, true
		}
	}
	return "", false
}

// lacksPart reports whether the registered context has a part that the logged one cannot be compared on.
func lacksPart(logged, registered event.Context) bool {
	for i := range registered {
		if partsOf(&registered[i])&^partsOf(logged.Find(registered[i].Transport))&^Zone != 0 {
			return true
		}
	}
	return false
}
