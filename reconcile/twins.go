package reconcile

import (
	"slices"

	"trailctl/internal/repeats"
)

// regroupTwins settles which of several identical events the log has. If two
// calls got the same response and one call is deleted, the response that is
// left belongs with the request that is left.
func (c *check) regroupTwins() {
	noTimes := slices.ContainsFunc(c.inputs, func(in *input) bool { return in.noTimes })
	loose := slices.ContainsFunc(c.inputs, (*input).loose)
	alike := func(a, b *entry) bool {
		return a.event == b.event && (noTimes || a.time == b.time && (loose || c.index.factsOf(a) == c.index.factsOf(b)))
	}
	for _, shard := range c.index.shards {
		for len(shard) > 0 {
			n := 1
			for n < len(shard) && alike(&shard[0], &shard[n]) {
				n++
			}
			if n > 1 {
				c.regroup(shard[:n])
			}
			shard = shard[n:]
		}
	}
}

func (c *check) regroup(twins []entry) {
	var givers, takers []halfRef
	for _, e := range twins {
		s, own, other := c.index.slot(e.ref.call()), e.ref.half(), 1-e.ref.half()
		switch {
		case s.has(met(own)) && s.lacks(other):
			givers = append(givers, e.ref)
		case s.lacks(own) && !s.lacks(other):
			takers = append(takers, e.ref)
		}
	}
	for i := range min(len(givers), len(takers)) {
		giver, taker := c.index.slot(givers[i].call()), c.index.slot(takers[i].call())
		if !taker.has(metRequest | metResponse) {
			taker.input, taker.line = giver.input, giver.line
		}
		giver.marks &^= met(givers[i].half())
		taker.marks |= met(takers[i].half())
	}
}

// unmistakable reports whether an input that has this event's hash has this very event.
func (c *check) unmistakable(e sighting) bool {
	return !c.index.slot(e.ref.call()).has(metAsSkipped) && len(c.index.twins(e.event)) == 1
}

// doubtTwins is for an input, whose events are in has, and a copy of it. Where
// the two were given different ones of some identical events, and no time says
// which is right, they may well have the same one, and a call be missing from both.
func (c *check) doubtTwins(in *input, has bitset, other *input) {
	if !slices.ContainsFunc(other.events, func(e sighting) bool { return has.has(e.ref) && c.unmistakable(e) }) {
		return
	}
	lacked := map[repeats.Fingerprint]bool{}
	for _, e := range other.events {
		if !has.has(e.ref) && len(c.index.twins(e.event)) > 1 {
			lacked[e.event] = true
		}
	}
	if len(lacked) == 0 {
		return
	}
	shared := map[halfRef]bool{}
	for _, e := range other.events {
		if lacked[e.event] {
			shared[e.ref] = true
		}
	}
	for _, e := range in.events {
		if s := c.index.slot(e.ref.call()); lacked[e.event] && !shared[e.ref] && !s.has(placed(e.ref.half())) {
			s.marks |= guessed
		}
	}
}
