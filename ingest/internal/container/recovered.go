package container

import (
	"bytes"
	"encoding/json/v2"
	"slices"
	"unicode/utf8"

	"trailctl/internal/event"
	"trailctl/internal/jsontree"
)

// A recoveredLine holds exactly one event and its context. A trail keeps no container,
// so this is how an event is written that would not read as itself on a line of its own.
type recoveredLine struct {
	Text    string           `json:"trailctl_event,omitzero"`
	Bytes   []byte           `json:"trailctl_base64,omitzero"` // in place of Text
	Context []recoveredLayer `json:"context,omitempty"`
}

type recoveredLayer struct {
	Transport event.Transport `json:"transport"`
	Time      string          `json:"time,omitzero"`
	Host      string          `json:"host,omitzero"`
	Source    string          `json:"source,omitzero"`
}

// recovered opens a recoveredLine, but not inside another container: there any caller could have written it.
func (o *Opener) recovered(v jsontree.Value) bool {
	if o.depth > 0 || !hasOnly(v, func(key []byte) bool {
		return string(key) == "trailctl_event" || string(key) == "trailctl_base64" || string(key) == "context"
	}) {
		return false
	}
	var line recoveredLine
	if json.Unmarshal(v.Raw(), &line, json.RejectUnknownMembers(true)) != nil || (line.Text == "") == (len(line.Bytes) == 0) ||
		len(line.Context) > 2*maxWrappers || slices.ContainsFunc(line.Context, func(l recoveredLayer) bool { return l.Transport == "" }) {
		return false
	}
	o.Notes.found("recovered log")
	defer o.leave(o.enter(v.Raw()))
	for _, l := range line.Context {
		o.pushContext(l.Transport, []byte(l.Time), []byte(l.Host), []byte(l.Source))
	}
	o.visit(o.parse(append(line.Bytes, line.Text...)))
	return true
}

// A Restorer writes events as the lines of a log. It serves one goroutine.
type Restorer struct {
	opener  Opener
	seen    []Entry
	isField func(name string) bool
}

// NewRestorer returns a Restorer that knows the built-in transports. IsField is as for SplitStream.
func NewRestorer(isField func(name string) bool) (*Restorer, error) {
	rules, err := builtinRules()
	r := &Restorer{opener: Opener{Rules: rules}, isField: isField}
	r.opener.Visit = func(e *Entry) bool {
		r.seen = append(r.seen, *e)
		return true
	}
	return r, err
}

// Append appends the line that reads as raw in this context, whatever lines stand around it.
func (r *Restorer) Append(dst, raw []byte, context event.Context) ([]byte, error) {
	if len(context) == 0 && r.standsAlone(raw) {
		return append(append(dst, raw...), '\n'), nil
	}
	line := recoveredLine{Bytes: raw}
	if len(raw) <= MaxEventSize/8 && utf8.Valid(raw) { // escapes can swell text to six times its size
		line = recoveredLine{Text: string(raw)}
	}
	for _, l := range context {
		line.Context = append(line.Context, recoveredLayer{l.Transport, timeText(&l), l.Host, l.Source})
	}
	text, err := json.Marshal(&line)
	return append(append(dst, text...), '\n'), err
}

// standsAlone reports whether raw is one line that no reader takes for a container, or joins to the next.
func (r *Restorer) standsAlone(raw []byte) bool {
	if len(raw) == 0 || !utf8.Valid(raw) || slices.ContainsFunc(raw, func(b byte) bool { return b < ' ' && b != '\t' }) {
		return false
	}
	r.seen, r.opener.Notes, r.opener.Err = r.seen[:0], Notes{}, nil
	r.opener.Open(Piece{Text: raw})
	if len(r.seen) != 1 || !bytes.Equal(r.seen[0].Raw, raw) || r.seen[0].Fragment != nil || startsArray(raw) ||
		len(r.opener.Notes.Incomplete.first) > 0 {
		return false
	}
	if raw[0] == '{' {
		return r.seen[0].JSON.Exists() && r.seen[0].Err == nil && !startsResults(raw)
	}
	twice := slices.Concat(raw, []byte("\n"), raw, []byte("\n"))
	header, _ := findHeader(twice, true, r.isField)
	return header == nil && !startsXML(raw) && !bytes.HasPrefix(raw, []byte("PAR1")) && raw[0] != ',' &&
		!bytes.ContainsAny(raw[len(raw)-1:], "{[")
}
