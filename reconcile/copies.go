package reconcile

import (
	"unique"

	"trailctl/ingest"
	"trailctl/internal/trail"
)

// compareCopies finds the calls that one input lacks where it is a copy of
// another: between the first and the last call of a server that both have.
func (c *check) compareCopies() {
	spans, untimed := make([]trail.Span, len(c.inputs)), false
	for i, in := range c.inputs {
		for _, e := range in.events {
			spans[i].Add(e.time.time())
			untimed = untimed || in.shares && e.time == never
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
			if i == j || !c.inputs[max(i, j)].shares {
				continue
			}
			if spans[i].Holds(spans[j].From) || spans[j].Holds(spans[i].From) {
				c.markLacking(uint32(i), has, other)
			}
			if in.untimed {
				c.doubtTwins(in, has, other)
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
	certain := func(e sighting) bool { return !loose || !c.Scope.timed() && c.unmistakable(e) }

	// One host's log is no copy of what the server did on other hosts.
	stretches, streams := map[string]trail.Span{}, map[unique.Handle[ingest.Stream]]bool{}
	for _, e := range other.events {
		if has.has(e.ref) && certain(e) && !c.index.slot(e.ref.call()).has(metAsSkipped) {
			span := stretches[server(e)]
			span.Add(e.time.time())
			stretches[server(e)], streams[e.stream] = span, true
		}
	}
	for _, e := range other.events {
		s := c.index.slot(e.ref.call())
		if !has.has(e.ref) && streams[e.stream] && stretches[server(e)].Surrounds(e.time.time()) && (!c.inputs[n].loose() || certain(e)) {
			s.marks = s.marks&^met(e.ref.half()) | lackedByCopy
			s.input, s.line = n, 0
		}
	}
}
