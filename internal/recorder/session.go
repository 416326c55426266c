package recorder

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"trailctl/ingest"
)

// The methods that are logged. Only the first is a tool call.
const (
	callTool     = "tools/call"
	readResource = "resources/read"
	getPrompt    = "prompts/get"
)

// A call is a request with one of those methods.
type call struct {
	method  string
	id      string // as JSON, or empty
	actor   string
	request message

	// The session keeps these.
	key       callKey
	number    int64
	via       *channel
	expiry    *time.Timer
	cancelled bool

	// The log keeps these.
	start time.Time
	place *entry // in the queue, until the writer takes it
	name  string // pairs its two lines, once its request is in the file
}

// An ending says how a call ended.
type ending struct {
	at       time.Time
	response message // zero if there was none
	outcome  ingest.Outcome
	reason   string // why the outcome is unknown
	status   int    // an HTTP status that is no success
}

func unknown(reason string) ending { return ending{outcome: ingest.Unknown, reason: reason} }

// A channel carries messages both ways: the standard streams, or one HTTP exchange.
type channel struct {
	scope string // channels with one scope share a series of ids
	actor string
	open  map[*call]bool // the calls sent on it that have not ended
}

func newChannel(scope, actor string) *channel { return &channel{scope, actor, map[*call]bool{}} }

// A callKey is the same however a server respells the id.
type callKey struct {
	scope  string
	kind   gjson.Type
	text   string
	number float64
}

func (ch *channel) key(id gjson.Result) callKey { return callKey{ch.scope, id.Type, id.Str, id.Num} }

// A session pairs the clients' requests with the server's responses.
type session struct {
	began func(*call)
	ended func(*call, ending)

	mu      sync.Mutex
	count   int64
	waiting map[callKey][]*call // a client may reuse an id too early
}

func newSession(began func(*call), ended func(*call, ending)) *session {
	return &session{began: began, ended: ended, waiting: map[callKey][]*call{}}
}

// member returns an object's member. Of repeated names the last counts, as it does for servers.
// Some servers ignore a name's case, so another spelling counts if the right one is absent.
func member(object gjson.Result, name string) (value gjson.Result) {
	exact := false
	object.ForEach(func(k, v gjson.Result) bool {
		if k.Str == name || !exact && strings.EqualFold(k.Str, name) {
			value, exact = v, k.Str == name
		}
		return true
	})
	return value
}

// spellings returns all of an object's members that some server could take for the one with a name.
func spellings(object gjson.Result, name string) (values []gjson.Result) {
	object.ForEach(func(k, v gjson.Result) bool {
		if strings.EqualFold(k.Str, name) {
			values = append(values, v)
		}
		return true
	})
	return values
}

// loggedMethod returns the logged method that a server could take a request for, or "".
func loggedMethod(request gjson.Result) string {
	stated := spellings(request, "method")
	for _, method := range [...]string{callTool, readResource, getPrompt} {
		if slices.ContainsFunc(stated, func(v gjson.Result) bool { return v.Str == method }) {
			return method
		}
	}
	return ""
}

// request starts a call, if the client's message is one.
func (s *session) request(ch *channel, m message) {
	outline := gjson.Parse(m.outline)
	method, id := loggedMethod(outline), member(outline, "id")
	if method == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	c := &call{method: method, id: id.Raw, actor: ch.actor, request: m, key: ch.key(id), number: s.count, via: ch}
	s.began(c)
	if id.Exists() {
		s.waiting[c.key], ch.open[c] = append(s.waiting[c.key], c), true
	} else {
		s.ended(c, unknown("sent without an id"))
	}
}

// cancels returns the id of the request that a client's message cancels, if there is one.
func (m message) cancels() (id gjson.Result) {
	if outline := gjson.Parse(m.outline); member(outline, "method").Str == "notifications/cancelled" {
		return member(member(outline, "params"), "requestId")
	}
	return id
}

// answer returns the id of the request that a server's message answers, if there is one, and how that ended.
func (m message) answer() (id gjson.Result, e ending) {
	outline := gjson.Parse(m.outline)
	result, failed := member(outline, "result"), member(outline, "error").Type != gjson.Null
	switch {
	case !result.Exists() && !failed: // the server's own requests have ids too
		return id, e
	case failed || member(result, "isError").Type == gjson.True:
		e.outcome = ingest.Failed
	case member(result, "resultType").Str == "input_required":
		e = unknown("input required")
	case member(result, "task").IsObject() && !member(result, "content").Exists():
		e = unknown("continues as a task")
	default:
		e.outcome = ingest.OK
	}
	e.response = m
	return member(outline, "id"), e
}

// cancel notes that the client has cancelled a call. The call stays open, since the
// server may answer all the same, and a caller must not be able to keep that out of the log.
func (s *session) cancel(ch *channel, id gjson.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := answeredFirst(s.waiting[ch.key(id)], id); id.Exists() && c != nil {
		c.cancelled = true
		s.expireCall(c, maxWait, unknown("cancelled"))
	}
}

// answeredFirst returns which of the calls with one key a message is about, or nil.
func answeredFirst(calls []*call, id gjson.Result) *call {
	for _, fits := range [...]func(*call) bool{
		func(c *call) bool { return !c.cancelled && c.id == id.Raw }, // integers too large for a float64 share a key
		func(c *call) bool { return !c.cancelled },
		func(*call) bool { return true },
	} {
		if i := slices.IndexFunc(calls, fits); i >= 0 {
			return calls[i]
		}
	}
	return nil
}

// end ends the call that has this id in the channel's scope.
func (s *session) end(ch *channel, id gjson.Result, e ending) { s.endOne(ch, id, e, false) }

// endOwn does so only if the call was sent on the channel itself.
func (s *session) endOwn(ch *channel, id gjson.Result, e ending) { s.endOne(ch, id, e, true) }

func (s *session) endOne(ch *channel, id gjson.Result, e ending, own bool) {
	if !id.Exists() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := s.waiting[ch.key(id)]
	if own {
		calls = slices.DeleteFunc(slices.Clone(calls), func(c *call) bool { return c.via != ch })
	}
	if c := answeredFirst(calls, id); c != nil {
		s.finish(c, e)
	}
}

// endChannel ends the calls that were sent on a channel.
func (s *session) endChannel(ch *channel, e ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finishAll(slices.Collect(maps.Keys(ch.open)), e)
}

// expire ends the calls that were sent on a channel, unless something else does in time.
func (s *session) expire(ch *channel, after time.Duration, e ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range ch.open {
		s.expireCall(c, after, e)
	}
}

// expireCall needs s.mu.
func (s *session) expireCall(c *call, after time.Duration, e ending) {
	if c.expiry != nil {
		return
	}
	c.expiry = time.AfterFunc(after, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if c.via.open[c] {
			s.finish(c, e)
		}
	})
}

// endScope ends the calls of one scope.
func (s *session) endScope(scope string, e ending) {
	s.endIf(func(key callKey) bool { return key.scope == scope }, e)
}

// endAll ends the calls that the server never answered.
func (s *session) endAll(e ending) { s.endIf(func(callKey) bool { return true }, e) }

func (s *session) endIf(fits func(callKey) bool, e ending) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []*call
	for key, calls := range s.waiting {
		if fits(key) {
			all = append(all, calls...)
		}
	}
	s.finishAll(all, e)
}

// finishAll needs s.mu.
func (s *session) finishAll(calls []*call, e ending) {
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(a.number, b.number) })
	for _, c := range calls {
		s.finish(c, e)
	}
}

// finish needs s.mu.
func (s *session) finish(c *call, e ending) {
	delete(c.via.open, c)
	s.waiting[c.key] = slices.DeleteFunc(s.waiting[c.key], func(other *call) bool { return other == c })
	if len(s.waiting[c.key]) == 0 {
		delete(s.waiting, c.key)
	}
	if c.expiry != nil {
		c.expiry.Stop()
	}
	if c.cancelled && e.outcome == ingest.Unknown && e.response.size == 0 {
		e.reason = "cancelled"
	}
	s.ended(c, e)
}
