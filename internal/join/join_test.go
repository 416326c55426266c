package join

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"trailctl/internal/event"
)

// entryOf reads a word such as request, or request@2 for one of session 2.
func entryOf(word, id string, second int) *event.Entry {
	sort, session, _ := strings.Cut(word, "@")
	ev := event.Event{Hash: event.HashOf([]byte(word)), Time: event.At(int64(1000 * (second + 1)))}
	e := map[string]*event.Entry{
		"call":     {Kind: event.Call, Request: ev, Response: ev},
		"request":  {Kind: event.Call, Role: event.Unanswered, Request: ev},
		"ping":     {Kind: event.Other, Role: event.Unanswered, Request: ev},
		"response": {Kind: event.Other, Role: event.LoneResponse, Response: ev},
		"format1":  {Kind: event.Call, Response: ev},
		"result":   {Kind: event.Other, Role: event.LoneResponse, Method: event.TaskResult, Response: ev},
		"line":     {Kind: event.Other, Request: ev},
	}[sort]
	e.ID, e.Session = id, uint64(len(session))
	return e
}

func TestLinks(t *testing.T) {
	const short, long = "1", "0f8fad5b-d9cb-469f"
	for _, c := range []struct{ id, log, want string }{
		{short, "request response", "1 answers 0"},
		{short, "request format1", "1 answers 0"},
		{short, "response request", ""},
		{short, "request request response", "2 answers 1"},
		{short, "request request response response", "2 answers 0, 3 answers 1"},
		{short, "request ping response", "2 answers 1"},
		{short, "request request@2 response", "2 answers 0"},
		{short, "request call response", "2 answers 0"},
		{short, "request response response", "1 answers 0, 2 may follow 0"},
		{short, "call response", "1 may follow 0"},
		{short, "call line", ""},
		{short, "call result call result", "1 follows 0, 3 follows 2"},
		{long, "line call line@2 response", "0 follows 1, 2 follows 1, 3 follows 1"},
		{long, "line line", ""},
	} {
		var members []Member
		for i, word := range strings.Fields(c.log) {
			if m, ok := MemberOf(entryOf(word, c.id, i), uint32(i)); ok {
				members = append(members, m)
			}
		}
		slices.Reverse(members)
		var got []string
		for l := range Links(members) {
			got = append(got, fmt.Sprint(l.Part.Place, " ", [...]string{"answers", "follows", "may follow"}[l.Tie], " ", l.Owner.Place))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", c.log, got, c.want)
		}
	}
}
