package reconcile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"unique"

	"trailctl/ingest"
	"trailctl/internal/trail"
)

// An input is one file of the suspect log.
type input struct {
	name       string
	incomplete bool

	span    trail.Span // of its events
	events  []sighting // kept only if there are other inputs
	untimed bool       // one of them has no time here
	shares  bool       // another input has one of them too

	// It lacks a time, or a server, that the trail took from a container. There is
	// then no telling which of several identical events it has.
	noTimes, noServers bool
}

func (in *input) loose() bool { return in.noTimes || in.noServers }

// A sighting is a registered event that an input has.
type sighting struct {
	*entry
	stream unique.Handle[ingest.Stream] // as the input has it, else as the trail does
}

// A matcher finds the events of the log in the index, an input at a time.
type matcher struct {
	*check
	strays strayList

	current uint32
	taken   bitset // by the current input
	cursors map[cursorKey]int
}

// A cursorKey names a search among many identical events, so that the next can resume it.
type cursorKey struct {
	first *entry
	count int
	facts facts
	wish  wish
}

// A wish narrows a search among identical events.
type wish struct {
	wanted bool // in the scope
	fresh  bool // in no other input
}

type bitset []uint64

func newBitset(blocks int) bitset     { return make(bitset, blocks*2*trail.BlockCalls/64) }
func (b bitset) has(ref halfRef) bool { return b[ref/64]&(1<<(ref%64)) != 0 }
func (b bitset) set(ref halfRef)      { b[ref/64] |= 1 << (ref % 64) }

func (b bitset) unset(entries []sighting) {
	for _, e := range entries {
		b[e.ref/64] = 0
	}
}

// matchLog reads the log, marks the registered events that it has, and keeps the calls that are left over.
func (c *check) matchLog(ctx context.Context) error {
	if len(c.Inputs) == 0 {
		return nil
	}
	c.index.sort()
	reading := c.readingOptions()
	m := &matcher{check: c, taken: newBitset(len(c.blocks)), strays: newStrayList(len(c.Inputs) > 1, len(c.Keys) > 0)}
	var sources []ingest.Source
	for i, in := range c.Inputs {
		m.current, m.cursors = uint32(i), map[cursorKey]int{}
		c.inputs = append(c.inputs, &input{name: in.Name})
		in.MayBeIdle = true
		source, err := ingest.Read(ctx, in, reading, m.matchBatch)
		if err != nil {
			return err
		}
		m.taken.unset(c.inputs[i].events)
		c.stateInput(c.inputs[i], source)
		sources = append(sources, source)
	}
	if err := ingest.CheckRecognised(sources); err != nil {
		return fmt.Errorf("%w. If this is the right log, every call was removed from it: reconcile an empty file to list them", err)
	}
	c.regroupTwins()
	c.compareCopies()
	c.strays = m.strays.list
	return nil
}

// readingOptions returns the auditor's options over the trail's. An intruder's
// run could bring a shape that skips forged calls, so such a change is not taken on trust.
func (c *check) readingOptions() ingest.Options {
	var reading ingest.Options
	for i, r := range c.runs {
		if !r.vouched() && !reading.IsZero() {
			continue
		}
		if i > 0 && c.Trust.Before.IsZero() && r.Manifest.Reading.Narrows(c.Reading.Over(reading)) {
			c.tally.doubtf("Run %d brought shapes that skip events, which could hide inserted calls. "+
				"If they are yours, give the same --shapes, or --trust-before.", r.Number)
		}
		reading = r.Manifest.Reading
	}
	return c.Reading.Over(reading)
}

func (c *check) stateInput(in *input, source ingest.Source) {
	t := c.tally
	t.Inputs = append(t.Inputs, Input{source.Name, source.Bytes, source.SHA256, source.Format, source.Calls, source.Skipped})
	t.Skipped += source.Skipped
	t.Notes = append(t.Notes, source.Warnings...)
	in.incomplete = len(source.Incomplete) > 0
	t.Reasons = append(t.Reasons, source.Doubts()...)
	if source.Calls == 0 && len(c.Inputs) > 1 {
		t.notef("%s has no calls, so it was compared with nothing.", source.Name)
	}
	if in.loose() {
		t.notef("%s lacks times or servers that the trail took from Splunk or another container. Those were not compared.", source.Name)
	}
	if source.Dropped > 0 {
		t.notef("%s says that its recorder could not log %d calls. Nothing protects those.", source.Name, source.Dropped)
	}
}

func (m *matcher) matchBatch(batch ingest.Batch) error {
	for i := range batch.Calls {
		m.matchCall(&batch.Calls[i])
	}
	// An export that was cut elsewhere can have committed an event that is skipped here.
	for _, event := range batch.Skipped {
		half := trail.Half{Hash: ingest.HashEvent(event.Raw), Time: event.Time, Borrowed: event.Borrowed}
		if e := m.take(half, facts{}, event.Line); e != nil {
			m.index.slot(e.ref.call()).marks |= metAsSkipped
		}
		m.extend(event.Raw)
	}
	return nil
}

func (m *matcher) matchCall(call *ingest.Call) {
	hints := trail.HintsOf(call)
	found := factsOf(&call.Record, &hints)
	events, lines := trail.EventsOf(call), [2]int64{call.Request.Line, call.Response.Line}
	var left links
	outside := true
	for i, half := range trail.Halves(&call.Record, &hints) {
		if half.Hash.IsZero() {
			continue
		}
		if i == trail.Response { // it has no actor of its own
			found.actor, found.origins.Actor = "", ingest.FromEvent
		}
		cut, taken := m.extend(events[i]), m.take(half, found, lines[i])
		if taken != nil {
			left.anchor = taken
			outside = outside && !m.index.slot(taken.ref.call()).judged()
		} else if m.demandResponse(left.anchor) || !m.Scope.excludes(cmp.Or(half.Time, call.Record.Time), call.Record.Server) {
			left.unmatched[i], left.cut, outside = true, cmp.Or(cut, left.cut), false
		}
	}
	if outside {
		m.tally.OutOfScope++
	}
	if left.unmatched != [2]bool{} {
		m.strays.add(call, hints, left, m.current)
	}
}

// demandResponse is for a request in the scope whose response is not. The log
// may lack that response, but may not have another in its place.
func (m *matcher) demandResponse(request *entry) bool {
	if request == nil || !m.index.slot(request.ref.call()).has(answeredLater) {
		return false
	}
	m.index.slot(request.ref.call()).marks |= wantsResponse
	return true
}

// take marks the registered event that a log's event is, and returns it, or nil.
// An input can take each only once, but another input can be a copy of it.
func (m *matcher) take(half trail.Half, found facts, line int64) *entry {
	m.inputs[m.current].span.Add(half.Time)
	twins := m.index.find(half.Hash)
	if len(twins) == 0 {
		return nil
	}
	at := func(t instant) []entry {
		return narrow(twins, func(e *entry) int { return cmp.Compare(e.time, t) })
	}
	sameTime, compared := at(instantOf(half.Time)), found
	choices := [3][]entry{nil, sameTime, twins}
	if half.Borrowed {
		choices[2] = at(never)
	} else {
		compared.stream = ingest.Stream{} // the event needs no container to be told from others
	}
	if len(sameTime) > 1 {
		if id, known := m.index.facts.ids[found]; known {
			choices[0] = narrow(sameTime, func(e *entry) int { return cmp.Compare(m.index.factsOf(e), id) })
		}
	}
	// Events with no time count anew in each input, as they did in the
	// backfill. So do those that nothing places, which can be any server's.
	fresh := !half.Time.Valid || half.Borrowed && found == facts{}
	for _, w := range [...]wish{{true, fresh}, {false, fresh}, {true, false}, {false, false}} {
		for _, entries := range choices {
			if e := m.first(entries, compared, w); e != nil {
				m.mark(e, half, found, line)
				return e
			}
		}
	}
	return nil
}

// first returns the first entry that is free, agrees and meets a wish.
func (m *matcher) first(entries []entry, found facts, w wish) *entry {
	const few = 8
	next, key := 0, cursorKey{}
	if len(entries) > few {
		key = cursorKey{&entries[0], len(entries), found, w}
		next = m.cursors[key]
		defer func() { m.cursors[key] = next }()
	}
	for ; next < len(entries); next++ {
		e := &entries[next]
		s, half := m.index.slot(e.ref.call()), e.ref.half()
		if !m.taken.has(e.ref) && (!w.wanted || s.has(wants(half))) && (!w.fresh || !s.has(met(half))) && m.index.facts.agree(s.facts, found) {
			return e
		}
	}
	return nil
}

func (m *matcher) mark(e *entry, half trail.Half, found facts, line int64) {
	in, s := m.inputs[m.current], m.index.slot(e.ref.call())
	m.taken.set(e.ref)
	if in.untimed = in.untimed || !half.Time.Valid; half.Time.Valid {
		s.marks |= placed(e.ref.half())
	}
	in.noTimes = in.noTimes || !half.Time.Valid && e.time != never
	in.noServers = in.noServers || found != facts{} && !m.index.facts.confirms(s.facts, found)
	if len(m.Inputs) > 1 {
		in.events = append(in.events, sighting{e, unique.Make(cmp.Or(found.stream, m.index.facts.list[s.facts].stream))})
	}
	if s.has(met(e.ref.half())) {
		in.shares = true
		return
	}
	if e.ref.half() == trail.Request || !s.has(metRequest) {
		s.input, s.line = m.current, uint32(min(line, math.MaxUint32))
	}
	s.marks |= met(e.ref.half())
}

// extend marks the registered events that were cut short and that this one
// begins with. It returns the longest, or nil.
func (m *matcher) extend(event []byte) (longest *entry) {
	if len(m.index.cuts) == 0 || int64(len(event)) <= m.index.cuts[0] {
		return nil
	}
	sum, hashed := sha256.New(), int64(0)
	for _, length := range m.index.cuts {
		if length >= int64(len(event)) {
			break
		}
		sum.Write(event[hashed:length])
		hashed = length
		twins := m.index.find(ingest.Hash(sum.Sum(nil)))
		if len(twins) > 0 {
			// Each whole event accounts for one more of the identical stumps.
			key := cursorKey{first: &twins[0]}
			longest = &twins[min(m.cursors[key], len(twins)-1)]
			m.index.slot(longest.ref.call()).marks |= extended
			m.cursors[key]++
		}
	}
	return longest
}
