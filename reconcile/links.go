package reconcile

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"

	"trailctl/ingest"
	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/vault"
)

// links ties calls to their parts that are entries of their own: a response that came
// in another input, a task's results, and a product's further lines.
type links struct {
	partsOf map[spot][]callPart
	callOf  map[spot]spot
}

type callPart struct {
	spot
	outcome event.Outcome
}

// A linkable is an entry that may be a part of a call, or have one.
type linkable struct {
	callPart
	id      uint64 // stands for the log's id, the host and the source
	session uint64
	time    event.Time
	role    event.Role
	isCall  bool
	follows bool // it is about the call that has its id, however many others are
}

// An id of this length is no counter, so any line that has it is about the call.
const uniqueIDLength = 16

func linkableOf(at spot, e *event.Entry) linkable {
	type named struct {
		id     string
		stream event.Stream
	}
	l := linkable{
		callPart: callPart{at, e.Record.Outcome}, id: maphash.Comparable(joinSeed, named{e.ID, e.Stream}), session: e.Session,
		time: e.First().StatedTime(), role: e.Role, isCall: e.Kind == event.Call && e.Request.Exists(),
	}
	if !e.Request.Exists() { // format 1 stored it as a call
		l.role = event.LoneResponse
	}
	l.follows = !l.isCall && (e.Method == ingest.TaskResult || e.Method == ingest.Repeat || len(e.ID) >= uniqueIDLength && l.role != event.Unanswered)
	return l
}

// link reads the other events within reach and, only if some of those can be parts of calls, the calls.
func (q *inquiry) link(ctx context.Context) error {
	var all []linkable
	gather := func(in func(*vault.Block) bool, wanted func(*linkable) bool) error {
		return scanBlocks(ctx, q, slices.DeleteFunc(slices.Clone(q.blocks), func(b *vault.Block) bool { return !in(b) }),
			func(r *blockReader) (found []linkable, _ error) {
				for at, e := range r.rows() {
					if e == nil || e.ID == "" {
						continue
					}
					if l := linkableOf(at, &e.Entry); wanted(&l) {
						found = append(found, l)
					}
				}
				return found, nil
			}, func(_ *blockReader, found []linkable) error {
				all = append(all, found...)
				return nil
			})
	}
	err := gather(func(b *vault.Block) bool {
		return b.Segment.Kind == event.Other || b.Run().Checkpoint.Statement.IsFormat1()
	},
		func(l *linkable) bool { return !l.isCall && (l.follows || l.role != event.Complete) })
	answered, followed := map[uint64]bool{}, map[uint64]bool{}
	for _, l := range all {
		if l.follows {
			followed[l.id] = true
		} else if l.role == event.LoneResponse {
			answered[l.id] = true
		}
	}
	if err != nil || len(answered)+len(followed) == 0 {
		return err
	}
	err = gather(func(b *vault.Block) bool { return b.Segment.Kind == event.Call },
		func(l *linkable) bool {
			return l.isCall && (followed[l.id] || answered[l.id] && l.role == event.Unanswered)
		})
	q.links = linkUp(all)
	return err
}

func linkUp(all []linkable) links {
	slices.SortStableFunc(all, func(a, b linkable) int {
		return cmp.Or(cmp.Compare(a.block.Run().Number, b.block.Run().Number), cmp.Compare(a.block.Segment.Kind, b.block.Segment.Kind),
			cmp.Compare(a.block.First()+int64(a.row), b.block.First()+int64(b.row)))
	})
	var responses joins
	calls := map[uint64][]*linkable{}
	for i := range all {
		l := &all[i]
		if l.isCall {
			calls[l.id] = append(calls[l.id], l)
		}
		if l.role != event.Complete && !l.follows {
			responses.halves = append(responses.halves, loneHalf{l.id ^ l.session, l.time.Millis, match.ID(i), l.role, l.isCall})
		}
	}
	responses.settle()
	found := links{map[spot][]callPart{}, map[spot]spot{}}
	for i := range all {
		var call *linkable
		if other, joined := responses.other[match.ID(i)]; joined && !all[i].isCall {
			call = &all[other]
		} else if all[i].follows {
			call = callAbout(calls[all[i].id], &all[i])
		}
		if call != nil {
			found.partsOf[call.spot], found.callOf[all[i].spot] = append(found.partsOf[call.spot], all[i].callPart), call.spot
		}
	}
	return found
}

// callAbout returns the latest of the calls that is no later than a part, or else the first.
func callAbout(calls []*linkable, part *linkable) (call *linkable) {
	for _, c := range calls {
		if c.time.Millis <= part.time.Millis && (call == nil || c.time.Millis >= call.time.Millis) {
			call = c
		}
	}
	if call == nil && len(calls) > 0 {
		return calls[0]
	}
	return call
}
