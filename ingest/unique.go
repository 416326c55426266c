package ingest

import (
	"hash/maphash"
	"maps"
	"slices"

	"trailctl/ingest/internal/shape"
	"trailctl/internal/event"
)

// Some logs never give two calls one id. There, whatever has a call's id is about that call.

// repeats remembers the latest halves with unique ids, in two generations so that its memory is bounded.
type repeats struct {
	seed         maphash.Seed
	newer, older map[uint64]struct{}
}

// has reports whether a half with the same id and labels came before, and notes this one.
// A used id alone is not enough, or it could hide a different call.
func (r *repeats) has(it *item) bool {
	const generation = 1 << 18
	if r.newer == nil {
		r.seed = maphash.MakeSeed()
	}
	if r.newer == nil || len(r.newer) == generation {
		r.newer, r.older = map[uint64]struct{}{}, r.newer
	}
	type labels struct {
		key    uint64
		role   shape.Role
		record Record
	}
	l := labels{it.key, it.role, it.Record}
	l.record.EventHash, l.record.ResultHash = Hash{}, Hash{}
	sum := maphash.Comparable(r.seed, l)
	_, isNewer := r.newer[sum]
	_, isOlder := r.older[sum]
	r.newer[sum] = struct{}{}
	return isNewer || isOlder
}

// asRepeat turns a half that was logged before into an other event, so that its call counts once.
func (it *item) asRepeat() {
	asAnswer(&it.Entry, event.Repeat)
	it.Kind, it.Role, it.isHalf = event.Other, event.Complete, false
	it.Record.Tool, it.Record.ArgsHash, it.Record.Outcome = "", "", ""
}

// isStart reports whether a half is a call that has not ended yet.
func (it *item) isStart() bool { return it.role == shape.Request && it.Role == event.Unanswered }

// asEnd turns the line that a log writes as a call ends into the response to the one that it wrote as the call started.
func (it *item) asEnd() {
	it.role = shape.Response
	asResponse(&it.Entry)
}

// startedCalls remembers the latest calls that were emitted before they ended, as
// happens between two reads of a followed log. Their ends are then no new calls.
type startedCalls struct {
	order []uint64
	open  map[uint64]bool
}

func callKey(it *item) uint64 {
	type labels struct {
		key          uint64
		server, tool string
	}
	return maphash.Comparable(streamSeed, labels{it.key, it.Record.Server, it.Record.Tool})
}

func (s *startedCalls) note(it *item) {
	const most = 4096
	if !it.unique || it.settled || !it.isStart() {
		return
	}
	if s.open == nil {
		s.open = map[uint64]bool{}
	}
	if len(s.order) == most {
		delete(s.open, s.order[0])
		s.order = s.order[1:]
	}
	key := callKey(it)
	s.order, s.open[key] = append(s.order, key), true
}

// endedBy reports whether a half ends one of the calls, and if so forgets that call.
func (s *startedCalls) endedBy(it *item) bool {
	if len(s.open) == 0 || it.role != shape.Request || it.isStart() {
		return false
	}
	key := callKey(it)
	open := s.open[key]
	delete(s.open, key)
	return open
}

func (s startedCalls) clone() startedCalls {
	return startedCalls{slices.Clone(s.order), maps.Clone(s.open)}
}

// arrangeUnique puts the requests of one id before its responses, whatever their
// times. A call that is logged as it starts and again as it ends is one exchange.
func arrangeUnique(group []*item) {
	if start := slices.IndexFunc(group, (*item).isStart); start >= 0 {
		isEnd := func(h *item) bool {
			return h.role == shape.Request && !h.isStart() && h.Record.Tool == group[start].Record.Tool && h.Record.Server == group[start].Record.Server
		}
		if end := slices.IndexFunc(group, isEnd); end >= 0 {
			group[end].asEnd()
		}
	}
	// The last request is the one that gets the response.
	rank := func(h *item) int {
		switch {
		case !h.isRequest():
			return 2
		case h.isStart():
			return 1
		}
		return 0
	}
	slices.SortStableFunc(group, func(a, b *item) int { return rank(a) - rank(b) })
}
