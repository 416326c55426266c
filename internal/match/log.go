package match

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/narrow"
)

// A Mode says how a Log is matched.
type Mode struct {
	// Continues says that the log may go on from the trail, as in a backfill. Where
	// no time ties an event to an identical one, that one must then lie in the log's
	// own span: the same words on another day are another event.
	Continues bool

	// Remember keeps what IsAmbiguous needs.
	Remember bool
}

// A Log matches one input against an Index. Offer it every entry, call Settle, and
// then Resolve the tickets. Only one Log of an Index may be unsettled at a time.
type Log struct {
	Mode

	// Uncompared says that some match lacks context that the trail has for it.
	Uncompared bool

	index  *Index
	number uint32
	usual  Usual
	reach  event.Span // of the events' times, by any reading

	waiting list[waiter]
	times   narrow.List

	overlaps bool                 // it has an occurrence that an earlier log had
	unsure   map[fingerprint]bool // see IsAmbiguous
	guesses  []ID                 // see Index.Guessed

	logged, registered event.Context // room for unpacking
}

// A waiter is an event whose match depends on the rest of its input.
type waiter struct {
	packed
	partner  Ticket // of its call's other event
	match    ID
	response bool
	sure     bool // no identical event could be its match instead
}

// A Ticket stands for the match of an offered event. From 0 up it is the
// occurrence's ID. Below Unmatched it counts down through the waiting events.
type Ticket int32

// Unmatched is the Ticket of an event that is known to have no match, and of no event.
const Unmatched = Ticket(None)

// Matched reports whether the event had its match at once.
func (t Ticket) Matched() bool { return t >= 0 }

// Waits reports whether the event's match is known only after Settle.
func (t Ticket) Waits() bool { return t < Unmatched }

func (l *Log) waiter(t Ticket) *waiter { return l.waiting.at(int(Unmatched - 1 - t)) }

// NewLog begins an input.
func (x *Index) NewLog(mode Mode) *Log {
	x.logs++
	return &Log{Mode: mode, index: x, number: x.logs, unsure: map[fingerprint]bool{}}
}

// Offer takes an entry's events. An event with one identical occurrence is
// matched at once, and one whose hash is new takes no memory.
func (l *Log) Offer(e *event.Entry) [2]Ticket {
	tickets := [2]Ticket{Unmatched, Unmatched}
	for half, ev := range e.Events() {
		if ev.Exists() {
			tickets[half] = l.offer(ev)
		}
	}
	for half, t := range tickets {
		if t.Waits() {
			l.waiter(t).partner, l.waiter(t).response = tickets[1-half], half == event.Response
		}
	}
	return tickets
}

func (l *Log) offer(e *event.Event) Ticket {
	x, mark, hash := l.index, l.times.Len(), fingerprintOf(e.Hash)
	l.note(e)
	id := x.latest(hash)
	if id == None || l.Continues && !e.Time.Valid && !e.Dated() && !e.Context.Timed() {
		return Unmatched
	}
	p := x.pack(e, hash, &l.times)
	r := x.routeOf(p)
	if x.stored.earlier(id) != None {
		var found bool
		if id, found = x.byContext[x.contextKey(p, &l.times)]; !found {
			id = None
		}
	}
	if id != None && !l.Has(id) && (!l.Continues || r.dated || e.Context.Timed()) && x.identical(p, &l.times, x.stored.packed(id), &x.times) {
		l.times.Truncate(mark)
		l.take(id, true)
		return Ticket(id)
	}
	l.waiting.add(waiter{packed: p, match: None})
	return Unmatched - Ticket(l.waiting.length)
}

func (l *Log) note(e *event.Event) {
	l.reach.Add(e.Time)
	for _, reading := range e.Readings {
		l.reach.Add(reading.Time)
	}
	l.usual.Add(e.Context)
}

// Has reports whether the log has an occurrence. It is valid until the next log begins.
func (l *Log) Has(id ID) bool { return l.index.stored.state(id).lastLog() == l.number }

// Keep marks an occurrence as the log's own, which it added to the Index itself.
func (l *Log) Keep(id ID) { l.take(id, true) }

func (l *Log) take(id ID, sure bool) {
	h := &l.index.stored
	s := h.state(id)
	l.overlaps = l.overlaps || s.lastLog() > 0
	if sure {
		s &^= guessed
	}
	h.setState(id, state(l.number)<<flagBits|s&(1<<flagBits-1))
	if l.Remember && !sure {
		l.unsure[h.hash(id)] = true
	}
}

// Settle matches the events that wait, as many of them as can be.
func (l *Log) Settle() {
	var contested []*waiter
	h := &l.index.stored
	for i := range l.waiting.length {
		w := l.waiting.at(i)
		id := l.index.latest(w.hash)
		obvious := h.earlier(id) == None && (h.millis(id) == w.time.millis() || w.time.millis() == noTime)
		if obvious && !l.Has(id) && l.allows(w, id) {
			l.assign(w, id, true)
		} else {
			contested = append(contested, w)
		}
	}
	slices.SortStableFunc(contested, func(a, b *waiter) int {
		return cmp.Or(slices.Compare(a.hash[:], b.hash[:]), cmp.Compare(a.time.millis(), b.time.millis()))
	})
	// An event that is the only one of its hash says where its call's other event belongs, so it goes first.
	for turn := range 3 {
		for waiters := range chunksBy(contested, func(a, b *waiter) bool { return a.hash == b.hash }) {
			if l.turnOf(waiters[0]) == turn {
				l.settleGroup(waiters)
			}
		}
	}
	l.excuseFurtherParts(contested)
	if l.overlaps {
		for _, id := range l.guesses {
			h.setState(id, h.state(id)|guessed)
		}
	}
}

// turnOf returns 0 if the hash has one occurrence, else 1 for a request and 2 for a response.
func (l *Log) turnOf(w *waiter) int {
	switch {
	case l.index.stored.earlier(l.index.latest(w.hash)) == None:
		return 0
	case !w.response:
		return 1
	}
	return 2
}

// chunksBy yields each stretch of items that belong together.
func chunksBy[T any](items []T, together func(a, b T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for rest := items; len(rest) > 0; {
			n := 1
			for n < len(rest) && together(rest[0], rest[n]) {
				n++
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// ShipperSkew is how far two transports may disagree about the time of a log's first or last event.
const ShipperSkew = 2 * time.Second

// allows reports whether a waiter may be matched with an occurrence of its hash.
func (l *Log) allows(w *waiter, id ID) bool {
	x, h := l.index, l.index.stored.packed(id)
	ours, theirs := x.routeOf(w.packed), x.routeOf(h)
	l.logged, l.registered = x.unpack(l.logged, w.packed, &l.times), x.unpack(l.registered, h, &x.times)
	if !ours.form.part.fits(theirs.form.part) || !Compatible(l.logged, l.registered, l.usual) {
		return false
	}
	if _, shared := sharedTime(l.logged, l.registered); shared || !l.Continues || ours.dated || theirs.dated {
		return true
	}
	if ours.origin == event.FromContainer && theirs.origin == event.FromContainer {
		return l.reach.Widened(ShipperSkew).Holds(x.Time(id))
	}
	return l.reach.Holds(x.Time(id))
}

func (l *Log) assign(w *waiter, id ID, sure bool) {
	w.match, w.sure = id, sure
	l.take(id, sure)
	l.Uncompared = l.Uncompared || lacksPart(l.index.routeOf(w.packed).form.layers, l.index.routeAt(id).form.layers)
}

// excuseFurtherParts deals with events that hold several calls. One side's options may find
// more calls in an event than the other's. If both sides have the event, those count as matched.
func (l *Log) excuseFurtherParts(contested []*waiter) {
	x := l.index
	for waiters := range chunksBy(contested, func(a, b *waiter) bool { return a.hash == b.hash }) {
		if slices.ContainsFunc(waiters, func(w *waiter) bool { return w.match == None && x.routeOf(w.packed).form.part == firstPart }) {
			continue
		}
		for _, w := range waiters {
			if w.match == None {
				w.match = l.anyWithHash(w.hash)
			}
		}
	}
	whole := map[fingerprint]bool{}
	for _, id := range x.further {
		if l.Has(id) {
			continue
		}
		hash := x.stored.hash(id)
		if _, known := whole[hash]; !known {
			whole[hash] = l.hasEveryFirstPart(hash)
		}
		if whole[hash] {
			l.take(id, true)
		}
	}
}

func (l *Log) anyWithHash(hash fingerprint) ID {
	for id := range l.index.withHash(hash) {
		if l.Has(id) {
			return id
		}
	}
	return None
}

func (l *Log) hasEveryFirstPart(hash fingerprint) (has bool) {
	for id := range l.index.withHash(hash) {
		if l.index.routeAt(id).form.part == firstPart {
			if !l.Has(id) {
				return false
			}
			has = true
		}
	}
	return has
}

// Resolve returns the occurrence that a ticket's event is, or None.
func (l *Log) Resolve(t Ticket) ID {
	if t.Waits() {
		return l.waiter(t).match
	}
	return ID(t)
}

// TakeCut matches a left-over event, which has this context, with the first of the candidates
// that is free and compatible. They are occurrences that differ from it only by truncation.
func (l *Log) TakeCut(context event.Context, candidates []ID) ID {
	for _, id := range candidates {
		l.registered = l.index.unpack(l.registered, l.index.stored.packed(id), &l.index.times)
		near := !l.Continues || l.reach.Widened(ShipperSkew).Holds(l.index.Time(id))
		if near && !l.Has(id) && Compatible(context, l.registered, l.usual) {
			l.take(id, true)
			return id
		}
	}
	return None
}

// Close frees what only Resolve needs.
func (l *Log) Close() { l.waiting, l.times = list[waiter]{}, narrow.List{} }

// IsAmbiguous reports whether the log has an event with an occurrence's hash, and
// nothing says which of the identical ones that is. It needs Remember.
func (l *Log) IsAmbiguous(id ID) bool { return l.unsure[l.index.stored.hash(id)] }
