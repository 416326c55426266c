package trail

import (
	"hash/maphash"

	"trailctl/ingest"
)

// A Fingerprint stands for an event in memory, in 96 bits. Its seeds are drawn
// afresh by each process, so nobody can write an event that passes for another.
type Fingerprint [3]uint32

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// FingerprintOf returns the fingerprint of an event's hash and a time, which can be null.
func FingerprintOf(hash ingest.Hash, t ingest.Time) Fingerprint {
	event := struct {
		hash   ingest.Hash
		millis int64
	}{hash, t.Millis}
	a, b := maphash.Comparable(seeds[0], event), maphash.Comparable(seeds[1], event)
	return Fingerprint{uint32(a), uint32(a >> 32), uint32(b)}
}

// A Count counts identical events. Twins within one input are distinct, and
// inputs can overlap, so the largest count in any one input is the true one.
type Count struct {
	Held  uint32 // the largest so far
	met   uint32
	input uint32
}

// Meet counts one more event in an input, and reports whether it was held already.
func (c *Count) Meet(input uint32) bool {
	if c.input != input {
		c.met, c.input = 0, input
	}
	c.met++
	held := c.met <= c.Held
	c.Held = max(c.Held, c.met)
	return held
}
