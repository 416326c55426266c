package recorder

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"trailctl/ingest"
)

// A call is a tool call and how it ended.
type call struct {
	seq      int64
	id       string // as JSON, or empty
	start    time.Time
	duration time.Duration
	request  message
	response message // zero if there was none
	outcome  ingest.Outcome
	ended    string // why the outcome is unknown
}

func (c *call) end(outcome ingest.Outcome, ended string) {
	c.duration, c.outcome, c.ended = time.Since(c.start), outcome, ended
}

// A session pairs the client's tool calls with the server's responses.
type session struct {
	finished func(*call)

	mu      sync.Mutex
	seq     int64
	waiting map[requestID][]*call // a client may reuse an id too early
}

// A requestID is the same however a server respells the id.
type requestID struct {
	kind   gjson.Type
	text   string
	number float64
}

func idOf(id gjson.Result) requestID { return requestID{id.Type, id.Str, id.Num} }

func newSession(finished func(*call)) *session {
	return &session{finished: finished, waiting: map[requestID][]*call{}}
}

// member returns an object's member. Of repeated names the last counts, as it does for servers.
func member(object gjson.Result, name string) (value gjson.Result) {
	object.ForEach(func(k, v gjson.Result) bool {
		if k.Str == name {
			value = v
		}
		return true
	})
	return value
}

func (s *session) fromClient(m message) {
	outline := gjson.Parse(m.outline)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch member(outline, "method").Str {
	case "tools/call":
		s.seq++
		id := member(outline, "id")
		c := &call{seq: s.seq, id: id.Raw, start: time.Now(), request: m}
		if id.Exists() {
			s.waiting[idOf(id)] = append(s.waiting[idOf(id)], c)
		} else {
			s.finish(c, ingest.Unknown, "sent without an id")
		}
	case "notifications/cancelled":
		if c := s.take(member(member(outline, "params"), "requestId")); c != nil {
			s.finish(c, ingest.Unknown, "cancelled")
		}
	}
}

func (s *session) fromServer(m message) {
	outline := gjson.Parse(m.outline)
	result, failed := member(outline, "result"), member(outline, "error").Type != gjson.Null
	if !result.Exists() && !failed { // the server's own requests have ids too
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.take(member(outline, "id"))
	if c == nil {
		return
	}
	switch c.response = m; {
	case failed || member(result, "isError").Type == gjson.True:
		s.finish(c, ingest.Failed, "")
	case member(result, "resultType").Str == "input_required":
		s.finish(c, ingest.Unknown, "input required")
	case member(result, "task").IsObject() && !member(result, "content").Exists():
		s.finish(c, ingest.Unknown, "continues as a task")
	default:
		s.finish(c, ingest.OK, "")
	}
}

// take removes and returns the call that id names, or nil.
func (s *session) take(id gjson.Result) *call {
	key := idOf(id)
	calls := s.waiting[key]
	if len(calls) == 0 || !id.Exists() {
		return nil
	}
	// Integers too large for a float64 share a key, and differ in spelling.
	i := max(0, slices.IndexFunc(calls, func(c *call) bool { return c.id == id.Raw }))
	c := calls[i]
	if s.waiting[key] = slices.Delete(calls, i, i+1); len(calls) == 1 {
		delete(s.waiting, key)
	}
	return c
}

func (s *session) finish(c *call, outcome ingest.Outcome, ended string) {
	c.end(outcome, ended)
	s.finished(c)
}

// end returns the calls that the server never answered.
func (s *session) end(serverState string) []*call {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := slices.Concat(slices.Collect(maps.Values(s.waiting))...)
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(a.seq, b.seq) })
	for _, c := range calls {
		c.end(ingest.Unknown, "server exited ("+serverState+")")
	}
	clear(s.waiting)
	return calls
}
