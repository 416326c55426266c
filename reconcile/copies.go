package reconcile

import (
	"slices"
	"unique"

	"trailctl/ingest"
	"trailctl/internal/trail"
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

// compareCopies finds the calls that one input lacks where it is a copy of
// another: between the first and the last call of a server that both have.
func (c *check) compareCopies() {
	untimed := slices.ContainsFunc(c.inputs, func(in *input) bool {
		return in.shares && slices.ContainsFunc(in.events, func(e sighting) bool { return e.time == never })
	})
	spans := make([]trail.Span, len(c.inputs))
	for i, in := range c.inputs {
		for _, e := range in.events {
			spans[i].Add(e.time.time())
		}
	}
	if untimed {
		c.tally.notef("Inputs share calls that have no time. Such a call counts as present if any one input has it.")
	}
	has := newBitset(len(c.blocks))
	for i, in := range c.inputs {
		for _, e := range in.events {
			has.set(e.ref)
		}
		for j, other := range c.inputs {
			overlap := spans[i].Holds(spans[j].From) || spans[j].Holds(spans[i].From)
			if i != j && overlap && c.inputs[max(i, j)].shares {
				c.markLacking(uint32(i), has, other)
			}
		}
		has.unset(in.events)
	}
}

// markLacking marks the events of other that input number n, which has those in has, should have too.
func (c *check) markLacking(n uint32, has bitset, other *input) {
	server := func(e sighting) string { return c.index.facts.list[c.index.factsOf(e.entry)].server }
	// A scope leaves blocks unread, and with them twins that would show an event to be uncertain.
	loose := c.inputs[n].loose() || other.loose()
	certain := func(e sighting) bool {
		return !c.index.slot(e.ref.call()).has(metAsSkipped) && (!loose || !c.Scope.timed() && len(c.index.twins(e.event)) == 1)
	}

	// One host's log is no copy of what the server did on other hosts.
	stretches, streams := map[string]trail.Span{}, map[unique.Handle[ingest.Stream]]bool{}
	for _, e := range other.events {
		if has.has(e.ref) && certain(e) {
			span := stretches[server(e)]
			span.Add(e.time.time())
			stretches[server(e)], streams[e.stream] = span, true
		}
	}
	for _, e := range other.events {
		if !has.has(e.ref) && streams[e.stream] && stretches[server(e)].Surrounds(e.time.time()) && certain(e) {
			s := c.index.slot(e.ref.call())
			s.marks = s.marks&^met(e.ref.half()) | lackedByCopy
			s.input, s.line = n, 0
		}
	}
}
