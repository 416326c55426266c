package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"trailctl/ingest/internal/container"
	"trailctl/ingest/internal/instant"
	"trailctl/ingest/internal/jsontree"
	"trailctl/ingest/internal/shape"
)

var errTooManyCalls = fmt.Errorf("it holds more than the limit of %d calls", MaxCallsPerEvent)

const maxChunkEvents = 4096

// A chunk is what a stretch of the input gave.
type chunk struct {
	Batch
	halves []half
	size   int   // of the text that its events point into
	read   int64 // how much of the stored input had been read
	err    error // a limit that was passed at line
	line   int64

	notes   container.Notes
	shapes  []string
	events  int64
	foreign bool // some skipped event is no request or response
	times   timeTally
	files   []string // for Parquet, the file that each call first came from
}

// A timeTally counts how the times of calls were read.
type timeTally struct {
	good, zoneless, bad int64
	first               string // the first failure
	firstLine           int64
}

// A mapper turns events into calls and halves of calls. It serves one goroutine.
type mapper struct {
	*rules
	seed    maphash.Seed
	opener  container.Opener
	matcher *shape.Matcher
	hasher  hasher
	names   map[string]string // so that a name that recurs is one string

	out       *chunk
	send      func(*chunk) error
	reread    bool
	paired    bool // the last chunk was mostly halves, so the next will be
	eventHash Hash // of the current event, once it is needed
}

func newMapper(r *rules, seed maphash.Seed) *mapper {
	m := &mapper{rules: r, seed: seed, matcher: r.shapes.NewMatcher(), names: map[string]string{}}
	m.opener.Visit = m.visit
	return m
}

// pieces maps a chunk. The events that start before the offset reread were read by an earlier run.
func (m *mapper) pieces(pieces []container.Piece, reread int64) {
	if m.paired {
		m.out.halves = make([]half, 0, len(pieces))
	} else {
		m.out.Calls = make([]Call, 0, len(pieces))
	}
	for _, p := range pieces {
		m.reread = p.Offset < reread
		if m.opener.Open(p); m.opener.Err != nil {
			m.out.err, m.out.line = m.opener.Err, p.Line
			break
		}
	}
	m.paired = len(m.out.halves) > len(m.out.Calls)
}

// flush hands over the chunk so far.
func (m *mapper) flush() {
	out := m.out
	out.notes, m.out, m.opener.Notes = m.opener.Notes, &chunk{read: out.read}, container.Notes{}
	m.opener.Err = cmp.Or(m.opener.Err, m.send(out))
}

func (m *mapper) match(e *container.Entry) (matches []shape.Match, unreadable error) {
	m.eventHash = Hash{}
	if e.JSON.Exists() {
		matches = m.matcher.JSON(e.JSON)
	} else {
		matches, unreadable = m.matcher.Line(e.Raw)
	}
	unreadable = cmp.Or(e.Err, unreadable)
	if len(matches) > MaxCallsPerEvent {
		unreadable = errTooManyCalls
	}
	return matches, unreadable
}

func (m *mapper) visit(e *container.Entry) bool {
	if m.out.events >= maxChunkEvents { // one piece can hold millions
		m.flush()
	}
	matches, unreadable := m.match(e)
	switch {
	case unreadable != nil:
		m.out.events++
		m.out.Calls = append(m.out.Calls, m.unreadable(e, matches, unreadable))
		return true
	case len(matches) == 0 && e.Tentative:
		return false
	case len(matches) == 0:
		m.skip(e, m.matcher.Unknown(e.JSON))
	}
	for _, found := range matches {
		if !found.Role.MayBeCall() {
			m.skip(e, found)
			continue
		}
		m.out.events++
		if call := m.call(e, found); found.Role == shape.Call || !m.await(e, found, &call) {
			m.out.Calls = append(m.out.Calls, call)
		}
	}
	if len(matches) > 0 && m.matcher.Conflict() {
		m.opener.Notes.Warnings.Addf(e.Line, "a field has several differing values, and is left null")
	}
	return true
}

func (m *mapper) skip(e *container.Entry, found shape.Match) {
	event, _ := m.event(e, found)
	m.out.events++
	m.out.Skipped = append(m.out.Skipped, event)
	if found.Role != shape.Skip && !found.Role.MayBeCall() {
		event.Raw = nil
		m.await(e, found, &Call{Request: event})
	} else {
		m.out.foreign = true
	}
}

// event reads an event's time. The error is set if it has a time and none could be read.
func (m *mapper) event(e *container.Entry, found shape.Match) (event Event, failure error) {
	event = Event{Raw: e.Raw, Line: e.Line, Reread: m.reread, Part: found.Part}
	for _, event.Borrowed = range [...]bool{false, true} {
		var text []byte
		if event.Borrowed {
			text = borrow(e, found, shape.Time)
		} else {
			text = found.Text(shape.Time)
		}
		if text == nil {
			continue
		}
		millis, err := instant.Parse(text, m.zone)
		if err == nil {
			event.Time = Time{Millis: millis, Valid: true}
			return event, nil
		}
		failure = cmp.Or(failure, error(&timeError{text, err}))
	}
	event.Borrowed = false
	return event, failure
}

type timeError struct {
	text  []byte
	cause error
}

func (e *timeError) Unwrap() error { return e.cause }

func (e *timeError) Error() string {
	advice := "correct it, or name another field with --map ts=PATH"
	switch {
	case errors.Is(e.cause, instant.ErrNeedsZone):
		advice = "name the log's zone with --timezone, such as --timezone Europe/Berlin or --timezone UTC"
	case errors.Is(e.cause, instant.ErrAmbiguous), errors.Is(e.cause, instant.ErrRounded):
		advice = "export it again with times written like 2026-08-26T04:12:07Z"
	}
	return fmt.Sprintf("the time %.48q %v; %s", e.text, e.cause, advice)
}

func borrow(e *container.Entry, found shape.Match, f shape.Field) []byte {
	for _, name := range found.Borrow[f] {
		if text := e.Around.Get(name); text != nil {
			return text
		}
	}
	return nil
}

// call makes the call that e would be by itself.
func (m *mapper) call(e *container.Entry, found shape.Match) (c Call) {
	if !slices.Contains(m.out.shapes, found.Name) {
		m.out.shapes = append(m.out.shapes, found.Name)
	}
	m.identify(&c, e, found)
	r := &c.Record
	r.Outcome = Outcome(cmp.Or(found.Outcome(), found.Constant[shape.Outcome], m.constants[shape.Outcome], string(Unknown)))
	switch found.Role {
	case shape.Response, shape.AnyResponse:
		c.Doubtful = found.Role == shape.AnyResponse
		return c.asResponse()
	case shape.Request:
		// A gateway may log the response in the request's own event.
		r.Outcome = Outcome(cmp.Or(found.Outcome(), string(Unknown)))
	}
	if r.ArgsHash = clip(found.Text(shape.ArgsHash)); r.ArgsHash == "" {
		if args := found.Value(shape.Args); args.Exists() {
			r.ArgsHash = m.hasher.value(args, args.Raw()).String()
		}
	}
	if text := found.Text(shape.Dropped); text != nil {
		n, _ := strconv.ParseUint(string(text), 10, 32) // out of range gives the largest
		c.Dropped = uint32(n)
		r.Tool, r.Actor, c.Origins.Actor = "", "", FromEvent
	}
	return c
}

// identify fills in what even an unreadable event can say: when, where, what and who.
func (m *mapper) identify(c *Call, e *container.Entry, found shape.Match) {
	var failure error
	c.Request, failure = m.event(e, found)
	m.tallyTime(c.Request, failure)
	c.ID = clip(found.Text(shape.ID))
	c.Stream = Stream{m.intern(e.Around.Get("host")), m.intern(e.Around.Get("source"))}
	r := &c.Record
	r.Time = c.Request.Time
	r.Server, c.Origins.Server = m.name(e, found, shape.Server)
	r.Actor, c.Origins.Actor = m.name(e, found, shape.Actor)
	r.Tool = cmp.Or(m.intern(found.Text(shape.Tool)), clip(found.Constant[shape.Tool]), clip(m.constants[shape.Tool]))
	switch {
	case !m.eventHash.IsZero():
	case !e.JSON.Exists():
		m.eventHash = m.hasher.text(e.Raw)
	case e.Err != nil:
		m.eventHash = hashBytes(e.Raw)
	default:
		m.eventHash = m.hasher.value(e.JSON, e.Raw)
	}
	r.EventHash = m.eventHash
}

func (m *mapper) tallyTime(event Event, failure error) {
	t := &m.out.times
	if failure == nil {
		if event.Time.Valid {
			t.good++
		}
		return
	}
	if t.bad+t.zoneless == 0 {
		t.first, t.firstLine = failure.Error(), event.Line
	}
	if errors.Is(failure, instant.ErrNeedsZone) {
		t.zoneless++
	} else {
		t.bad++
	}
	m.opener.Notes.Incomplete.Addf(event.Line, "a call is kept with no time, because %v", failure)
}

// name returns the server or the actor: the event's own, else the options', else the container's.
func (m *mapper) name(e *container.Entry, found shape.Match, f shape.Field) (string, Origin) {
	if text := found.Text(f); text != nil {
		return m.intern(text), FromEvent
	}
	if constant := cmp.Or(found.Constant[f], m.constants[f]); constant != "" {
		return clip(constant), FromOptions
	}
	if text := borrow(e, found, f); text != nil {
		return m.intern(text), FromContainer
	}
	return "", FromEvent
}

func (m *mapper) unreadable(e *container.Entry, matches []shape.Match, cause error) (c Call) {
	if len(matches) > 0 {
		m.identify(&c, e, matches[0])
	} else {
		m.identify(&c, e, m.matcher.Unknown(e.JSON))
	}
	c.Record.Outcome = Unreadable
	remarks := &m.opener.Notes.Warnings
	if errors.Is(cause, jsontree.ErrTooDeep) || errors.Is(cause, jsontree.ErrTooMany) || errors.Is(cause, errTooManyCalls) {
		remarks = &m.opener.Notes.Incomplete
	}
	remarks.Addf(e.Line, "an event is kept as unreadable, because %v", cause)
	return c
}

// await sets c aside until its other half comes. It reports false if c has no id to be found by.
func (m *mapper) await(e *container.Entry, found shape.Match, c *Call) bool {
	id := found.Value(shape.ID)
	if !id.Exists() || found.Role == shape.Request && c.Record.Outcome != Unknown {
		return false
	}
	var server []byte
	if found.PairsByServer {
		server = found.Text(shape.Server)
	}
	var h maphash.Hash
	h.SetSeed(m.seed)
	for _, part := range [...][]byte{server, found.Text(shape.Session), e.Around.Get("host"), e.Around.Get("source")} {
		_, _ = h.Write(part) // a hash does not fail
		_ = h.WriteByte(0)
	}
	stream := h.Sum64()
	_ = h.WriteByte(byte(id.Kind())) // 1 is not "1"
	_, _ = h.Write(id.Text())
	m.out.halves = append(m.out.halves, half{
		call: *c, role: found.Role, stream: stream, key: h.Sum64(),
		greeting: m.intern(found.Text(shape.Greeting)),
	})
	return true
}

func (m *mapper) intern(text []byte) string {
	const maxNames = 4096
	if len(text) == 0 {
		return ""
	}
	name, ok := m.names[string(text)]
	if !ok {
		if len(m.names) == maxNames {
			clear(m.names)
		}
		if name = clip(text); len(name) == len(text) {
			m.names[name] = name
		}
	}
	return name
}

// clip makes text fit for a record: valid UTF-8, of at most MaxFieldSize bytes.
func clip[T string | []byte](text T) string {
	s := string(text[:min(len(text), MaxFieldSize+utf8.UTFMax)])
	if !utf8.ValidString(s) {
		s = strings.ToValidUTF8(s, "\uFFFD")
	}
	if len(s) <= MaxFieldSize {
		return s
	}
	end := MaxFieldSize
	for !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end]
}
