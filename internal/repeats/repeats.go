// Package repeats tells an event that overlapping inputs repeat from a twin of it.
package repeats

import (
	"cmp"
	"hash/maphash"
)

// A Fingerprint stands for an event in memory, in 96 bits. Its seeds are drawn
// afresh by each process, so nobody can write an event that passes for another.
type Fingerprint [3]uint32

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// FingerprintOf returns the fingerprint of a value.
func FingerprintOf[T comparable](value T) Fingerprint {
	a, b := maphash.Comparable(seeds[0], value), maphash.Comparable(seeds[1], value)
	return Fingerprint{uint32(a), uint32(a >> 32), uint32(b)}
}

// An Event is what makes two log entries the same.
type Event struct {
	Hash         [32]byte
	Millis       int64
	Host, Source string // an empty one agrees with any
}

// Identify returns an entry's Event. One that states its own time needs only
// its hash. One that borrows its container's also has what that says of it.
func Identify(hash [32]byte, borrowed bool, millis int64, host, source string) Event {
	if !borrowed {
		return Event{Hash: hash}
	}
	return Event{hash, millis, host, source}
}

// A Counter counts identical events. Twins within one input are distinct, and
// inputs can overlap, so the largest count in any one input is the true one.
type Counter struct {
	counts map[Fingerprint]count
}

type count struct {
	held, met, input uint32 // the largest so far; how many in one input; which input
	host, source     uint32 // hashed; zero until known
}

// NewCounter returns a Counter that holds nothing.
func NewCounter() *Counter { return &Counter{counts: map[Fingerprint]count{}} }

// Hold counts an event that was stored before any input was read.
func (c *Counter) Hold(e Event) {
	key, n := c.find(e)
	n.held++
	c.counts[key] = n
}

// Meet counts an event of an input, and reports whether it was held already.
// Of the last input, only the events that were held take memory.
func (c *Counter) Meet(e Event, input uint32, last bool) (held bool) {
	key, n := c.find(e)
	if n.held == 0 && last {
		return false
	}
	if n.input != input {
		n.met, n.input = 0, input
	}
	n.met++
	held, n.held = n.met <= n.held, max(n.held, n.met)
	c.counts[key] = n
	return held
}

// find returns an event's count. One event at one time can be in several
// streams, as when a client calls every server at once, and each has its own.
func (c *Counter) find(e Event) (Fingerprint, count) {
	host, source := hashName(e.Host), hashName(e.Source)
	e.Host, e.Source = "", ""
	key := FingerprintOf(e)
	for tries := 1; ; tries++ {
		n := c.counts[key]
		n.host, n.source = cmp.Or(n.host, host), cmp.Or(n.source, source)
		if cmp.Or(host, n.host) == n.host && cmp.Or(source, n.source) == n.source {
			return key, n
		}
		// Past a few streams each gets a key of its own, so that the search stays short.
		if key[0]++; tries == 16 {
			key[1], key[2] = key[1]^host, key[2]^source
		}
	}
}

func hashName(name string) uint32 {
	if name == "" {
		return 0
	}
	return max(1, uint32(maphash.String(seeds[0], name)))
}
