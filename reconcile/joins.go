package reconcile

import (
	"trailctl/internal/compare"
	"trailctl/internal/event"
	"trailctl/internal/join"
	"trailctl/internal/match"
)

// joins ties each registered response whose request was not in its input to the call that it answers.
type joins struct {
	halves []join.Member
	other  map[match.ID]match.ID // from the call's request to its response, and back

	// A task can give its result many times, so each is judged by itself, under its call's id.
	taskResults map[match.ID]bool
}

func (j *joins) add(e *event.Entry, row compare.Row) {
	if e.Role == event.Complete {
		return
	}
	if e.Method == event.TaskResult {
		if j.taskResults == nil {
			j.taskResults = map[match.ID]bool{}
		}
		j.taskResults[row.First()] = true
	} else if m, ok := join.MemberOf(e, uint32(row.First())); ok {
		j.halves = append(j.halves, m)
	}
}

func (j *joins) settle() {
	j.other = map[match.ID]match.ID{}
	for l := range join.Links(j.halves) {
		if request, response := match.ID(l.Owner.Place), match.ID(l.Part.Place); l.Tie == join.Answers && l.Owner.IsCall {
			j.other[request], j.other[response] = response, request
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
