package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"hash/maphash"
	"regexp"
	"strconv"
	"sync"

	"trailctl/ingest/internal/container"
	"trailctl/ingest/internal/shape"
	"trailctl/internal/event"
	"trailctl/internal/jsontree"
)

var errTooManyCalls = fmt.Errorf("it holds more than the limit of %d calls", MaxCallsPerEvent)

const maxChunkEvents = 4096

// A mapper turns events into items. It serves one goroutine.
type mapper struct {
	labeller
	alternatives []labeller
	opener       container.Opener
	hasher       event.Hasher
	statements   []container.Statement
	layers       []event.Layer // backs many events' contexts, to save allocations

	out    *chunk
	send   func(*chunk) error
	offset int64 // of the current piece

	formers []event.Former // of the current line's pieces, if it was joined
}

func newMapper(r *rules) *mapper {
	names := names{}
	m := &mapper{labeller: newLabeller(r, names)}
	for _, other := range r.alternatives {
		m.alternatives = append(m.alternatives, newLabeller(other, names))
	}
	m.opener.Visit, m.opener.Rules = m.visit, r.unwrapping
	return m
}

func (m *mapper) pieces(pieces []container.Piece) {
	for _, p := range pieces {
		m.offset = p.Offset
		m.opener.Open(p)
		if m.opener.Err != nil {
			m.out.err, m.out.line = m.opener.Err, p.Line
			break
		}
	}
}

// flush hands over the chunk so far.
func (m *mapper) flush() {
	out := m.out
	out.notes, m.opener.Notes = m.opener.Notes, container.Notes{}
	m.out = &chunk{read: out.read}
	m.opener.Err = cmp.Or(m.opener.Err, m.send(out))
}

// newItem returns an empty item at the end of the chunk. It is valid until the next.
func (m *mapper) newItem() *item {
	if m.out.items == nil {
		m.out.items = (*itemLists.Get().(*[]item))[:0]
	}
	m.out.items = append(m.out.items, item{})
	return &m.out.items[len(m.out.items)-1]
}

// visit adds the items of one event. It returns false to decline a tentative entry that holds no call.
func (m *mapper) visit(e *container.Entry) bool {
	if len(m.out.items) >= maxChunkEvents { // one piece can hold millions
		m.flush()
	}
	if e.Fragment != nil {
		it := m.newItem()
		it.Request, it.split, it.fragment = m.event(e), e.Split, e.Fragment
		return true
	}
	matches, unreadable := m.match(e)
	if len(matches) == 0 && unreadable == nil && e.Tentative {
		return false
	}
	ev := m.event(e)
	for part := range max(1, len(matches)) {
		it := m.newItem()
		it.Request, it.preview, it.split = ev, e.Preview, e.Split
		m.label(it, e, matches, part, unreadable)
		if unreadable != nil {
			break
		}
	}
	if len(matches) > 0 && m.matcher.Conflict() {
		m.opener.Notes.Warnings.Addf(e.Line, "a field has several differing values, and is left null")
	}
	return true
}

// label fills in an item from matches[part]. With no such match it is an other event, or an unreadable call.
func (m *mapper) label(it *item, e *container.Entry, matches []shape.Match, part int, unreadable error) {
	found, role := m.matcher.Unknown(), shape.Other
	if part < len(matches) {
		found, role = matches[part], matches[part].Role
	}
	m.noteSeries()
	ev, r := &it.Request, &it.Record
	failure := m.identify(&it.Entry, e, found)
	ev.Part, ev.Readings = int16(part), append(m.readings(e, part), ev.Readings...)
	if unreadable == nil && !role.MayBeCall() {
		it.Kind, it.Skipped, it.Method = event.Other, role == shape.Skip, m.names.of(found.Text(shape.Method))
		m.out.sawNonMCP = m.out.sawNonMCP || role == shape.Skip || role == shape.Other
		m.out.sawProduct = m.out.sawProduct || found.NamesProduct()
		m.markHalf(it, found, role)
		return
	}
	m.out.times.count(ev, failure, &m.opener.Notes)
	r.Tool = cmp.Or(m.names.of(found.Text(shape.Tool)), clip(found.Constant[shape.Tool]), clip(m.constants[shape.Tool]))
	if unreadable != nil {
		r.Outcome = Unreadable
		m.reportUnreadable(e.Line, unreadable)
		return
	}
	m.out.addShape(found.Name)
	it.NewSinceFormat1 = m.wantsFormers && newSinceFormat1(e, found)
	m.describe(&it.Entry, found)
	m.markHalf(it, found, role)
}

// readings returns where each alternative set of options places an event.
func (m *mapper) readings(e *container.Entry, part int) (all []event.Reading) {
	for i := range m.alternatives {
		other := &m.alternatives[i]
		matches, _ := other.match(e)
		found := other.matcher.Unknown()
		if len(matches) > 0 {
			found = matches[min(part, len(matches)-1)]
		}
		var entry event.Entry
		_ = other.identify(&entry, e, found) // a time that cannot be read places nothing
		all = append(all, event.Reading{Time: entry.Request.Time, TimeOrigin: entry.Request.TimeOrigin, Server: entry.Record.Server})
	}
	return all
}

// describe fills in a call's outcome and arguments, or makes a lone response of it.
func (m *mapper) describe(c *event.Entry, found shape.Match) {
	r := &c.Record
	r.Outcome = Outcome(cmp.Or(found.Outcome(), found.Constant[shape.Outcome], m.constants[shape.Outcome], string(Unknown)))
	switch found.Role {
	case shape.Response, shape.AnyResponse:
		asResponse(c)
		return
	case shape.TaskResult:
		asResponse(c)
		asTaskResult(c, clip(found.Text(shape.Task)))
		return
	case shape.Request:
		// A gateway may log the response in the request's own event.
		r.Outcome = Outcome(cmp.Or(found.Outcome(), string(Unknown)))
	}
	r.ArgsHash = m.argsHash(found)
	if text := found.Text(shape.Dropped); text != nil {
		n, _ := strconv.ParseUint(string(text), 10, 32) // out of range gives the largest
		c.Dropped = uint32(n)
		r.Tool, r.Actor, c.Origins.Actor = "", "", event.FromEvent
	}
}

// argsHash returns the hash that the logger wrote, or else that of the arguments.
// The arguments come first if only they are named by --map.
func (m *mapper) argsHash(found shape.Match) string {
	args := found.Value(shape.Args)
	stated, byCaller := found.Stated(shape.ArgsHash)
	switch {
	case args.Exists() && (stated == nil || byCaller || found.IsMapped(shape.Args) && !found.IsMapped(shape.ArgsHash)):
		return m.hasher.Value(args, args.Raw()).String()
	case looksLikeHash().Match(stated):
		return string(stated)
	case stated != nil: // it may be the arguments themselves
		return m.hasher.Text(stated).String()
	}
	return ""
}

// asResponse turns the entry of one event into a lone response.
func asResponse(c *event.Entry) {
	c.Response, c.Record.ResultHash = c.Request, c.Record.EventHash
	*c = c.Only(event.Response)
}

// A hash has the hex digits of 128 bits or more, or is base64 behind the name of its algorithm.
var looksLikeHash = sync.OnceValue(func() *regexp.Regexp {
	const algorithm = `(?:hmac-?)?(?:md5|sha-?[0-9-]{1,6}|blake[23][a-z0-9-]{0,5})[:=-]`
	return regexp.MustCompile(`^(?i:(?:0x|` + algorithm + `)?[0-9a-f]{32,128}|` + algorithm + `[a-z0-9+/_-]{22,86}={0,2})$`)
})

// reportUnreadable warns of an unreadable event. One that passed a limit makes the input incomplete.
func (m *mapper) reportUnreadable(line int64, unreadable error) {
	remarks := &m.opener.Notes.Warnings
	if errors.Is(unreadable, jsontree.ErrTooDeep) || errors.Is(unreadable, jsontree.ErrTooMany) || errors.Is(unreadable, errTooManyCalls) {
		remarks = &m.opener.Notes.Incomplete
	}
	remarks.Addf(line, "an event is kept as unreadable, because %v", unreadable)
}

// streamSeed is the same for every Read, so that the keys in a Resume hold for a followed log's next lines.
var streamSeed = maphash.MakeSeed()

// markHalf prepares a request or a response for pairing, if it has an id.
func (m *mapper) markHalf(it *item, found shape.Match, role shape.Role) {
	id := found.Value(shape.ID)
	// A caller must not be able to say how its own call ended.
	answered := role == shape.Request && it.Record.Outcome != Unknown && !found.IsJSONRPC()
	if !id.Exists() || answered && !found.Unique || role == shape.Call || role == shape.Skip || role == shape.Other {
		return
	}
	var server []byte
	if found.PairsByServer {
		server = found.Text(shape.Server)
	}
	if session := found.Text(shape.Session); len(server)+len(session) > 0 {
		sum := fnv.New64a()
		_, _ = sum.Write(event.AppendText(event.AppendText(nil, server), session)) // a hash does not fail
		it.Session = sum.Sum64()
	}
	type exchange struct {
		stream uint64
		kind   jsontree.Kind // 1 is not "1"
		id     uint64
	}
	it.half = half{isHalf: true, role: role, unique: found.Unique, greeting: m.names.of(found.Text(shape.Greeting))}
	if role == shape.TaskResult { // it answers the request that asked for it
		it.role = shape.AnyResponse
	} else if role != shape.Request {
		it.SecondID = clip(found.Text(shape.Task))
	}
	it.stream = maphash.Comparable(streamSeed, it.Stream) ^ it.Session
	it.key = maphash.Comparable(streamSeed, exchange{it.stream, id.Kind(), maphash.Bytes(streamSeed, found.Text(shape.ID))})
	if it.isRequest() && !answered {
		it.Role = event.Unanswered
	}
}
