package ingest

import (
	"hash/maphash"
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

// arrangeUnique puts the requests of one id before its responses, whatever their
// times. A call that is logged as it starts and again as it ends is one exchange.
func arrangeUnique(group []*item) {
	isStart := func(h *item) bool { return h.role == shape.Request && h.Role == event.Unanswered }
	if start := slices.IndexFunc(group, isStart); start >= 0 {
		isEnd := func(h *item) bool {
			return h.role == shape.Request && !isStart(h) && h.Record.Tool == group[start].Record.Tool && h.Record.Server == group[start].Record.Server
		}
		if end := slices.IndexFunc(group, isEnd); end >= 0 {
			group[end].role = shape.Response
			asResponse(&group[end].Entry)
		}
	}
	// The last request is the one that gets the response.
	rank := func(h *item) int {
		switch {
		case !h.isRequest():
			return 2
		case isStart(h):
			return 1
		}
		return 0
	}
	slices.SortStableFunc(group, func(a, b *item) int { return rank(a) - rank(b) })
}
