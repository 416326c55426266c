package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"trailctl/ingest/internal/container"
	"trailctl/ingest/internal/shape"
	"trailctl/internal/event"
	"trailctl/internal/instant"
)

// A labeller says when, where and by whom an event was logged, by one set of options.
type labeller struct {
	*rules
	matcher *shape.Matcher
	names   names
}

func newLabeller(r *rules, names names) labeller { return labeller{r, r.shapes.NewMatcher(), names} }

// match returns the shapes that fit an event, and why it is unreadable if it is.
func (l *labeller) match(e *container.Entry) (matches []shape.Match, unreadable error) {
	if e.JSON.Exists() && e.Err != nil {
		if matches, ok := l.matcher.Python(e.Raw); ok && len(matches) <= MaxCallsPerEvent {
			return matches, nil
		}
	}
	if e.JSON.Exists() {
		matches = l.matcher.JSON(e.JSON)
	} else {
		matches, unreadable = l.matcher.Line(e.Raw)
	}
	unreadable = cmp.Or(e.Err, unreadable)
	if len(matches) > MaxCallsPerEvent {
		unreadable = errTooManyCalls
	}
	return matches, unreadable
}

// identify fills in the time, id, stream, server and actor. The error is set if it has a time and none could be read.
func (l *labeller) identify(c *event.Entry, e *container.Entry, found shape.Match) error {
	ev, r := &c.Request, &c.Record
	failure := l.place(ev, e, found)
	r.Time, r.EventHash, c.ID = ev.Time, ev.Hash, clip(found.Text(shape.ID))
	for _, layer := range ev.Context {
		// Docker's source is a pipe, and a request and its response can take different ones.
		if _, borrowed := layer.Transport.Field(); !borrowed && layer.Transport != event.Docker && layer.Transport != event.OTLP {
			c.Stream.Source = cmp.Or(layer.Source, c.Stream.Source)
		}
		c.Stream.Host = cmp.Or(layer.Host, c.Stream.Host)
	}
	r.Server, c.Origins.Server = l.name(ev, e, found, shape.Server)
	r.Actor, c.Origins.Actor = l.name(ev, e, found, shape.Actor)
	return failure
}

// place gives an event its own time, else its container's. A time that a caller could have set comes last.
func (l *labeller) place(ev *event.Event, e *container.Entry, found shape.Match) (failure error) {
	own, byCaller := found.Stated(shape.Time)
	read := func(text []byte) (t event.Time) {
		if text == nil {
			return t
		}
		millis, err := instant.Parse(text, l.zone)
		if err != nil {
			failure = cmp.Or(failure, error(&timeError{text, err}))
			return t
		}
		return event.At(millis)
	}
	if ev.Time = read(own); ev.Time.Valid && !byCaller {
		return nil
	}
	if borrowed := read(l.borrow(ev, e, found, shape.Time)); borrowed.Valid {
		if ev.Time.Valid { // the event is placed there when it comes with no container
			ev.Readings = append(ev.Readings, event.Reading{Time: ev.Time})
		}
		ev.Time, ev.TimeOrigin = borrowed, event.FromContainer
	}
	if ev.Time.Valid {
		return nil
	}
	return failure
}

// contextTime reads a container's time. If what it means depends on a zone, it returns its clock too.
func (l *labeller) contextTime(text []byte) (t, clock event.Time) {
	if text == nil {
		return t, clock
	}
	millis, err := instant.Parse(text, nil)
	if err == nil {
		t = event.At(millis)
	}
	withoutZone := t
	if l.zone != nil {
		if millis, err := instant.Parse(text, l.zone); err == nil {
			t = event.At(millis)
		}
	}
	if errors.Is(err, instant.ErrNeedsZone) || t != withoutZone {
		millis, _ = instant.Clock(text) // only its zone can have been a problem
		clock = event.At(millis)
	}
	return t, clock
}

// name returns the server or the actor: the event's own, else the options', else
// the container's. The container's comes before one that a caller could have set.
func (l *labeller) name(ev *event.Event, e *container.Entry, found shape.Match, f shape.Field) (string, event.Origin) {
	own, byCaller := found.Stated(f)
	constant := cmp.Or(found.Constant[f], l.constants[f])
	switch {
	case own != nil && !byCaller:
		return l.names.of(own), event.FromEvent
	case own == nil && constant != "":
		return clip(constant), event.FromOptions
	}
	if text := l.borrow(ev, e, found, f); text != nil {
		return l.names.of(text), event.FromContainer
	}
	return l.names.of(own), event.FromEvent
}

// borrow returns the container's value for a field. A field that the context
// lacks is added to it, so that a later edit of that field shows as a change.
func (l *labeller) borrow(ev *event.Event, e *container.Entry, found shape.Match, f shape.Field) []byte {
	for _, name := range found.Borrow[f] {
		text := e.Around.Get(name)
		if text == nil {
			continue
		}
		if name != "_time" && name != "host" && name != "source" && ev.Context.Find(event.FieldTransport(name)) == nil {
			ev.Context = append(slices.Clip(ev.Context), event.Layer{Transport: event.FieldTransport(name), Source: l.names.of(text)})
		}
		return text
	}
	return nil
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

// A timeTally counts how the times of calls were read.
type timeTally struct {
	good, zoneless, bad int64
	first               string // the first failure
	firstLine           int64
}

func (t *timeTally) count(ev *event.Event, failure error, notes *container.Notes) {
	if failure == nil {
		if ev.Time.Valid {
			t.good++
		}
		return
	}
	if t.bad+t.zoneless == 0 {
		t.first, t.firstLine = failure.Error(), ev.Line
	}
	if errors.Is(failure, instant.ErrNeedsZone) {
		t.zoneless++
	} else {
		t.bad++
	}
	notes.Incomplete.Addf(ev.Line, "a call is kept with no time, because %v", failure)
}

func (t *timeTally) add(later timeTally) {
	if t.first == "" {
		t.first, t.firstLine = later.first, later.firstLine
	}
	t.good, t.zoneless, t.bad = t.good+later.good, t.zoneless+later.zoneless, t.bad+later.bad
}

// names interns the strings that recur, such as servers and tools.
type names map[string]string

func (n names) of(text []byte) string {
	const maxNames = 4096
	if len(text) == 0 {
		return ""
	}
	name, ok := n[string(text)]
	if !ok {
		if len(n) == maxNames {
			clear(n)
		}
		if name = clip(text); len(name) == len(text) {
			n[name] = name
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
