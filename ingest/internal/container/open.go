package container

import (
	"bytes"
	"cmp"
	"errors"

	"trailctl/ingest/internal/jsontree"
)

// maxWrappers is how many containers deep an event may lie. Deeper ones are events themselves.
const maxWrappers = 4

var errHeadless = errors.New("the start of its JSON is missing")

// An Opener unwraps pieces. It serves one goroutine.
type Opener struct {
	// Visit gets each event. Its result matters only for a Tentative entry, which it declines with false.
	Visit func(*Entry) bool
	Notes Notes
	// Err is the first limit that was passed. No event is visited after it.
	Err error

	line   int64
	around Fields
	depth  int
	trees  [maxWrappers + 2]jsontree.Tree // one for each depth
	entry  Entry
	csv    csvParser
}

// Open visits the events in p.
func (o *Opener) Open(p Piece) {
	o.line, o.around = p.Line, o.around[:0]
	if p.table == nil {
		o.text(p.Text)
		return
	}
	o.Notes.found(p.table.format)
	var err error
	switch p.table.syntax {
	case csvRow:
		err = o.csvRow(p.Text, p.table)
	case xmlRow:
		err = o.xmlRow(p.Text, p.table)
	case jsonRow:
		if err = o.trees[0].ParseAll(p.Text); err == nil {
			o.jsonRow(o.trees[0].Root(), p.table)
		}
	}
	if err != nil && o.isFinal(p.table.preview) {
		e := o.parse(p.Text)
		if !e.JSON.Exists() {
			e.Err = err
		}
		o.visit(e)
	}
}

// Event returns raw as one event, whatever it holds, in a container that gives only a time.
func (o *Opener) Event(raw []byte, line int64, time []byte) Entry {
	e := o.parse(raw)
	e.Line, e.Around = line, append(o.around[:0], Field{name: timeField, text: time})
	return e
}

func (o *Opener) fail(err error) { o.Err = cmp.Or(o.Err, err) }

func (o *Opener) visit(e Entry) bool {
	if len(e.Raw) > MaxEventSize { // a row can grow as it is written as JSON
		o.fail(ErrTooLarge)
	}
	if o.Err != nil {
		return true
	}
	if o.Notes.Format == "" {
		switch {
		case !e.JSON.Exists():
			o.Notes.Format = "text"
		case bytes.Contains(e.Raw, []byte("\n")):
			o.Notes.Format = "JSON"
		default:
			o.Notes.Format = "JSON Lines"
		}
	}
	e.Line, e.Around = o.line, o.around
	o.entry = e
	return o.Visit(&o.entry)
}

// parse reads one event's text.
func (o *Opener) parse(raw []byte) Entry {
	e, tree := Entry{Raw: raw}, &o.trees[o.depth]
	if !startsObject(raw) {
		if before, _, _ := bytes.Cut(raw, []byte("{")); bytes.HasSuffix(raw, []byte("}")) && bytes.Contains(before, []byte(`":`)) && bytes.Contains(before, []byte(`,"`)) {
			e.Err = errHeadless
		}
		return e
	}
	e.Err = tree.ParseAll(raw)
	e.JSON = tree.Root()
	return e
}

// text opens what may be one event, as it nearly always is, or several.
func (o *Opener) text(b []byte) {
	tree := &o.trees[o.depth]
	if start := jsontree.SkipSpace(b, 0); start < len(b) && (b[start] == '{' || b[start] == '"' && o.depth == 0 || startsArray(b[start:])) && tree.ParseAll(b) == nil {
		o.value(tree.Root())
		return
	}
	for {
		b = bytes.TrimPrefix(b[jsontree.SkipSpace(b, 0):], []byte(byteOrderMark))
		if len(b) == 0 {
			return
		}
		n, _ := entryEnd(b, 0, true)
		if e := o.parse(trimEnding(b[:n])); e.Err == nil && e.JSON.Exists() {
			o.value(e.JSON)
		} else if len(e.Raw) > 0 {
			if o.depth == 0 && bytes.HasPrefix(e.Raw, []byte(`{"preview":`)) {
				o.Notes.Incomplete.Addf(o.line, "a row of the export is damaged; export it again")
			}
			o.visit(e)
		}
		b = bytes.TrimLeft(b[n:], " \t,")
	}
}

// value opens a whole JSON value.
func (o *Opener) value(v jsontree.Value) {
	switch v.Kind() {
	case jsontree.Array:
		for element := range v.Children() {
			if element.Kind() == jsontree.Object {
				o.value(element)
			} else {
				o.visit(Entry{Raw: element.Raw()})
			}
		}
	case jsontree.String:
		o.depth++
		o.text(v.Text())
		o.depth--
	default:
		if o.depth >= maxWrappers || !o.unwrap(v) {
			o.visit(Entry{Raw: v.Raw(), JSON: v})
		}
	}
}

// unwrap opens v if it is a wrapper around events.
func (o *Opener) unwrap(v jsontree.Value) bool {
	return o.splunkExport(v) || o.splunkResults(v) || o.hec(v) || o.dockerLine(v) || o.otlp(v) || o.splunkRow(v)
}

// body opens a container's payload. Where that is no call, the event is what
// whole returns: the payload may be only a label for the fields around it. With
// always that goes for any payload, and otherwise for one line of text.
func (o *Opener) body(payload []byte, always bool, whole func() []byte) {
	o.depth++
	defer func() { o.depth-- }()
	payload = trimEnding(payload[jsontree.SkipSpace(payload, 0):])
	if len(payload) > 0 {
		isLine := !startsObject(payload) && !startsArray(payload) && !bytes.Contains(payload, []byte("\n"))
		if !isLine && !always {
			o.text(payload)
			return
		}
		e := o.parse(payload)
		if e.Err != nil {
			o.text(payload)
			return
		}
		if e.JSON.Exists() {
			e.Raw = e.JSON.Raw()
		}
		if e.Tentative = true; o.visit(e) {
			return
		}
	}
	e := o.parse(whole())
	if e.Tentative = len(payload) > 0; !o.visit(e) && e.Tentative {
		o.text(payload)
	}
}
