package reconcile

import (
	"cmp"
	"context"
	"hash/maphash"
	"math/bits"
	"slices"

	"trailctl/ingest"
	"trailctl/internal/trail"
)

// A trait is something that a changed call can still have in common with the registered one.
type trait uint16

const (
	sameEvent trait = 1 << iota
	sameID
	sameTime
	sameServer
	sameTool
	sameActor
	sameArgs
	sameOutcome
	traitCount = iota

	sameRecord = sameTime | sameServer | sameTool | sameActor | sameArgs | sameOutcome
)

// A rule pairs the calls that agree in some traits.
type rule struct {
	agree   trait
	needs   trait                     // these may not be null
	applies func(*check, *stray) bool // if nil, it applies to every stray
}

// rules go from the surest to the least sure. Ids start again on each
// connection, so an id alone does not tie a call that is newer than the trail.
var rules = []rule{
	{agree: sameEvent, needs: sameEvent},
	{agree: sameID | sameTime, needs: sameID | sameTime},
	{agree: sameRecord, needs: sameTime},
	{agree: sameID | sameTool | sameArgs, needs: sameID},
	{agree: sameID | sameTool, needs: sameID, applies: notOutsideSpan},
	{agree: sameID, needs: sameID, applies: notOutsideSpan},
	{agree: sameRecord},
	{agree: sameRecord &^ sameOutcome},
	{agree: sameRecord &^ sameActor},
	{agree: sameRecord &^ sameTool},
	{agree: sameRecord &^ sameServer},
	{agree: sameRecord &^ sameArgs},
	{agree: sameRecord&^sameTime | sameID, applies: func(c *check, s *stray) bool { return !c.repeats(s) }},
	{agree: sameTime | sameArgs, needs: sameTime | sameArgs},
	{agree: sameTime | sameServer | sameTool, needs: sameTime},
	{agree: sameTime | sameServer | sameActor, needs: sameTime},
	{agree: sameTime | sameTool | sameActor, needs: sameTime},
	{agree: sameTime, needs: sameTime, applies: func(_ *check, s *stray) bool { return s.record.Outcome == ingest.Unreadable }},
}

func notOutsideSpan(c *check, s *stray) bool {
	t := s.half().Time
	return !t.Valid || c.covered.IsZero() || c.covered.Holds(t)
}

// repeats reports whether a stray is one more of an event that the trail has.
func (c *check) repeats(s *stray) bool { return len(c.index.find(s.half().Hash)) > 0 }

// A suitor is a call that is left over, on either side.
type suitor struct {
	traits   [traitCount]uint64 // hashed; zero is null
	response bool               // only its response is left over
	time     instant
	ref      callRef // if it is registered
	stray    *stray  // if it is the log's
}

var traitSeed = maphash.MakeSeed()

func newSuitor(r *ingest.Record, hints *trail.Hints, requestLeft bool) suitor {
	s := suitor{response: !requestLeft, time: instantOf(r.Time)}
	event := r.EventHash
	if s.response {
		event, s.time = r.ResultHash, instantOf(hints.ResultTime)
	}
	s.traits = [traitCount]uint64{
		hashTrait(event), hashTrait(hints.ID), hashTrait(s.time.time()), hashTrait(r.Server),
		hashTrait(r.Tool), hashTrait(r.Actor), hashTrait(r.ArgsHash), hashTrait(r.Outcome),
	}
	return s
}

func hashTrait[T comparable](value T) uint64 {
	var null T
	if value == null {
		return 0
	}
	return max(1, maphash.Comparable(traitSeed, value))
}

// pair decides which strays are registered calls with other content.
func (c *check) pair(ctx context.Context) error {
	found := make([]suitor, 0, len(c.strays))
	for _, s := range c.strays {
		for _, e := range []*entry{s.cut, s.anchor} {
			if e == nil || s.paired || c.partner(e.ref.call()) != nil {
				continue
			}
			slot := c.index.slot(e.ref.call())
			if e == s.cut && slot.open() || e == s.anchor && slot.lacks(1-e.ref.half()) {
				c.marry(e.ref.call(), s)
			}
		}
		if !s.paired {
			found = append(found, newSuitor(&s.record, &s.hints, s.unmatched[trail.Request]))
			found[len(found)-1].stray = s
		}
	}
	if len(found) == 0 {
		return nil
	}
	registered := make([]suitor, 0, len(found))
	err := eachBlock(ctx, c, c.unpaired, func(_ int, suitors []suitor) error {
		registered = append(registered, suitors...)
		return nil
	})
	for _, r := range rules {
		if err = cmp.Or(err, ctx.Err()); err != nil || len(registered) == 0 || len(found) == 0 {
			break
		}
		c.apply(r, registered, found)
		registered = slices.DeleteFunc(registered, func(s suitor) bool { return s.stray != nil })
		found = slices.DeleteFunc(found, func(s suitor) bool { return s.stray.paired })
	}
	return err
}

// partner returns the stray that a registered call is paired with, or nil.
func (c *check) partner(r callRef) *stray {
	if partners := c.blocks[r.block()].partners; partners != nil {
		return partners[r.row()]
	}
	return nil
}

func (c *check) marry(r callRef, s *stray) {
	b := c.blocks[r.block()]
	if b.partners == nil {
		b.partners = make([]*stray, len(b.slots))
	}
	b.partners[r.row()], s.paired = s, true
}

// unpaired returns the calls of block n that the log lacks.
func (c *check) unpaired(_ context.Context, n int) (suitors []suitor, err error) {
	b := c.blocks[n]
	var in *inspection
	for row := range b.slots {
		if !b.slots[row].open() || c.partner(refOf(n, row)) != nil {
			continue
		}
		if in == nil {
			if in, err = b.reread(); err != nil {
				return nil, err
			}
		}
		s := newSuitor(&in.calls[row].Record, &in.calls[row].Hints, b.slots[row].lacks(trail.Request))
		s.ref = refOf(n, row)
		suitors = append(suitors, s)
	}
	return suitors, nil
}

// A bid is a suitor under one rule.
type bid struct {
	key  uint64
	time instant
	at   int32
}

// bids returns the suitors that a rule applies to, by key and then time.
func (c *check) bids(r rule, suitors []suitor) []bid {
	bids := make([]bid, 0, len(suitors))
	for i := range suitors {
		s := &suitors[i]
		var key struct {
			traits   [traitCount]uint64
			response bool
		}
		var present trait
		for t, hash := range s.traits {
			if r.agree&(1<<t) != 0 && hash != 0 {
				key.traits[t], present = hash, present|1<<t
			}
		}
		key.response = s.response
		enough := present&r.needs == r.needs && (r.needs != 0 || bits.OnesCount16(uint16(present&^sameOutcome)) >= 2)
		if enough && (r.applies == nil || s.stray == nil || r.applies(c, s.stray)) {
			bids = append(bids, bid{maphash.Comparable(traitSeed, key), s.time, int32(i)})
		}
	}
	slices.SortFunc(bids, func(a, b bid) int {
		if a.key != b.key {
			return cmp.Compare(a.key, b.key)
		}
		return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.at, b.at))
	})
	return bids
}

// apply pairs the suitors that agree under a rule. Where one side has more of them, the nearest in time win.
func (c *check) apply(r rule, registered, found []suitor) {
	ours, theirs := c.bids(r, registered), c.bids(r, found)
	for len(ours) > 0 && len(theirs) > 0 {
		key := min(ours[0].key, theirs[0].key)
		a, b := cutKey(&ours, key), cutKey(&theirs, key)
		for len(a) > 0 && len(b) > 0 {
			switch {
			case len(a) > len(b) && distance(a[1], b[0]) < distance(a[0], b[0]):
				a = a[1:]
			case len(b) > len(a) && distance(a[0], b[1]) < distance(a[0], b[0]):
				b = b[1:]
			default:
				our, s := &registered[a[0].at], found[b[0].at].stray
				our.stray = s
				c.marry(our.ref, s)
				a, b = a[1:], b[1:]
			}
		}
	}
}

// cutKey takes the bids that have a key off the front of a list.
func cutKey(bids *[]bid, key uint64) (front []bid) {
	n := 0
	for n < len(*bids) && (*bids)[n].key == key {
		n++
	}
	front, *bids = (*bids)[:n], (*bids)[n:]
	return front
}

func distance(a, b bid) uint64 { return uint64(max(a.time, b.time) - min(a.time, b.time)) }
