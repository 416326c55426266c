// Package join has the one rule that ties an entry to the call that it is a part of: a
// response that was stored apart from its request, a task's result, or a further line.
// Checks, searches and erasures all use it, so they agree on what a call is.
package join

import (
	"cmp"
	"hash/maphash"
	"iter"
	"slices"

	"trailctl/internal/event"
)

// A Tie says how a part belongs to its owner.
type Tie uint8

const (
	// Answers means that the part is the response to its owner, which is a call or another request.
	Answers Tie = iota
	// Follows means that the part has an id which only its owner can have.
	Follows
	// MayFollow means that the part is a response that no request waits for, and that its
	// owner is the latest call with its id. Ids repeat, so it can be another call's.
	MayFollow
)

// A Member is an entry that may be a part of a call, or have one.
type Member struct {
	id      uint64 // a hash of the log's id, the host and the source
	time    int64
	session uint32

	// Place is the caller's number for the entry. It must grow in the trail's order.
	Place  uint32
	IsCall bool

	role       event.Role
	follows    bool // its id alone ties it to a call
	startsTask bool // it is a response that hands out the task with this id
}

// An id of this length is no counter, so any line that has it is about the call.
const uniqueIDLength = 16

var seed = maphash.MakeSeed()

// MemberOf describes an entry. It reports false for one that can neither be a part nor have one.
func MemberOf(e *event.Entry, place uint32) (Member, bool) {
	if e.ID == "" || e.Kind == event.SecondVersion {
		return Member{}, false
	}
	m := newMember(e, e.ID, place)
	m.IsCall, m.role = e.Kind == event.Call && e.Request.Exists(), e.Role
	if !e.Request.Exists() { // format 1 stored it as a call
		m.role = event.LoneResponse
	}
	if e.Method == event.TaskResult { // its id is the task's, and it can come many times
		m.role = event.Complete
	}
	m.follows = !m.IsCall && m.role != event.Unanswered && (e.Method == event.TaskResult || e.Method == event.Repeat || len(e.ID) >= uniqueIDLength)
	return m, m.IsCall || m.follows || m.role != event.Complete
}

func newMember(e *event.Entry, id string, place uint32) Member {
	type named struct {
		id     string
		stream event.Stream
	}
	return Member{
		id: maphash.Comparable(seed, named{id, e.Stream}), session: uint32(maphash.Comparable(seed, e.Session)),
		time: e.First().StatedTime().Millis, Place: place,
	}
}

// taskMemberOf describes an other event under the id of the task that it hands out, or asks the result of.
func taskMemberOf(e *event.Entry, place uint32) (Member, bool) {
	if e.Kind != event.Other || e.SecondID == "" {
		return Member{}, false
	}
	m := newMember(e, e.SecondID, place)
	m.startsTask = e.Role == event.LoneResponse
	m.follows = !m.startsTask
	return m, true
}

// canBeFollowed reports whether the members with m's id that follow belong to m.
func (m Member) canBeFollowed() bool { return m.IsCall || m.startsTask }

// A Link ties a part to its owner.
type Link struct {
	Part, Owner Member
	Tie         Tie
}

// Links yields each part's link. It sorts the members.
func Links(members []Member) iter.Seq[Link] {
	slices.SortFunc(members, func(a, b Member) int {
		order := cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.time, b.time))
		if order == 0 && a.time != 0 {
			order = cmp.Compare(a.turn(), b.turn())
		}
		return cmp.Or(order, cmp.Compare(a.Place, b.Place))
	})
	return func(yield func(Link) bool) {
		var links []Link
		for rest := members; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].id == rest[0].id {
				n++
			}
			links = linkOneID(links[:0], rest[:n])
			rest = rest[n:]
			for _, link := range links {
				if !yield(link) {
					return
				}
			}
		}
	}
}

// turn orders the members of one instant: requests come before parts.
func (m Member) turn() int {
	if m.canBeFollowed() || m.role == event.Unanswered {
		return 0
	}
	return 1
}

// An exchange is what one session has done with an id so far.
type exchange struct {
	open      []*Member // unanswered requests
	responses []*Member // since the last of those
	latest    *Member   // request, answered or not
}

// answer pairs as ingest does within one input: the responses go to the latest requests, in their order.
func (x *exchange) answer(links []Link) []Link {
	left := len(x.open) - len(x.responses)
	for i, response := range x.responses {
		links = append(links, Link{*response, *x.open[left+i], Answers})
	}
	x.open = x.open[:left]
	x.responses = nil
	return links
}

// linkOneID takes the members that have one id, oldest first.
func linkOneID(links []Link, members []Member) []Link {
	var call *Member // the latest; a part that comes before every call goes with the first
	if first := slices.IndexFunc(members, Member.canBeFollowed); first >= 0 {
		call = &members[first]
	}
	sessions := map[uint32]exchange{}
	for i := range members {
		m := &members[i]
		x := sessions[m.session]
		if m.canBeFollowed() {
			call = m
		}
		switch {
		case m.startsTask:
		case m.role == event.Unanswered:
			links = x.answer(links)
			x.open = append(x.open, m)
			x.latest = m
		case m.IsCall:
			x.latest = m
		case m.role == event.LoneResponse && len(x.responses) < len(x.open):
			x.responses = append(x.responses, m)
		case m.follows && call != nil:
			links = append(links, Link{*m, *call, Follows})
		case x.latest != nil && x.latest.IsCall:
			links = append(links, Link{*m, *x.latest, MayFollow})
		}
		sessions[m.session] = x
	}
	for _, x := range sessions {
		links = x.answer(links)
	}
	slices.SortFunc(links, func(a, b Link) int { return cmp.Compare(a.Part.Place, b.Part.Place) })
	return links
}
