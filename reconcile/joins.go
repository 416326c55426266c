package reconcile

import (
	"cmp"
	"hash/maphash"
	"slices"

	"trailctl/ingest"
	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/match"
)

// joins ties each registered response whose request was not in its input to the
// call that it answers: the latest request before it with its id, host and source.
type joins struct {
	halves []loneHalf
	other  map[match.ID]match.ID // from the call's request to its response, and back

	// A task can give its result many times, so each is judged by itself, under its call's id.
	taskResults map[match.ID]bool
}

type loneHalf struct {
	key    uint64
	time   int64
	id     match.ID
	role   event.Role
	isCall bool
}

var joinSeed = maphash.MakeSeed()

func (j *joins) add(e *event.Entry, row compare.Row) {
	if e.Role == event.Complete || e.ID == "" || e.Kind == event.SecondVersion {
		return
	}
	if e.Role == event.LoneResponse && e.Method == ingest.TaskResult {
		if j.taskResults == nil {
			j.taskResults = map[match.ID]bool{}
		}
		j.taskResults[row.First()] = true
		return
	}
	type exchange struct {
		id      string
		session uint64
		stream  event.Stream
	}
	key := maphash.Comparable(joinSeed, exchange{e.ID, e.Session, e.Stream})
	j.halves = append(j.halves, loneHalf{key, e.First().StatedTime().Millis, row.First(), e.Role, e.Kind == event.Call})
}

func (j *joins) settle() {
	slices.SortFunc(j.halves, func(a, b loneHalf) int {
		order := cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.time, b.time))
		if order == 0 && a.time != 0 {
			order = cmp.Compare(a.role, b.role) // within one instant, a request comes first
		}
		return cmp.Or(order, cmp.Compare(a.id, b.id))
	})
	j.other = map[match.ID]match.ID{}
	for i := 1; i < len(j.halves); i++ {
		if request, response := j.halves[i-1], j.halves[i]; request.key == response.key && request.isCall &&
			request.role == event.Unanswered && response.role == event.LoneResponse {
			j.other[request.id], j.other[response.id] = response.id, request.id
		}
	}
	j.halves = nil
}

// isOfCall reports whether an other event says how a call ended.
func (j *joins) isOfCall(id match.ID) bool {
	_, joined := j.other[id]
	return joined || j.taskResults[id]
}

// partner returns the other event of an event's call, in its entry or joined to it, or None.
func (a *auditedVault) partner(id match.ID) match.ID {
	if other, joined := a.joins.other[id]; joined {
		return other
	}
	return a.index.Partner(id)
}
