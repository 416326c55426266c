package container

import (
	"bytes"
	"cmp"
	"errors"
	"strings"

	"trailctl/internal/event"
	"trailctl/internal/jsontree"
)

// maxWrappers is how many containers deep an event may lie. Deeper ones are events themselves.
const maxWrappers = 8

var errNoStart = errors.New("the start of its JSON is missing")

// An Opener unwraps pieces. It serves one goroutine.
type Opener struct {
	Rules *Rules
	// Visit gets each event. Its result matters only for a Tentative entry, which it declines with false.
	Visit func(*Entry) bool
	Notes Notes
	// Err is the first limit that was passed. No event is visited after it.
	Err error

	line    int64
	around  Fields
	depth   int
	preview bool                           // the current row is marked as a preview
	visited int                            // events so far
	trees   [maxWrappers + 4]jsontree.Tree // one for each depth
	entry   Entry
	csv     csvParser

	wrappers   []Wrapper
	envelopes  []string
	split      Split // set while a line that looks whole is opened
	statements []Statement

	firstKey   []byte      // of the latest object
	candidates []*envelope // those that can have that key
}

// Open visits the events in p.
func (o *Opener) Open(p Piece) {
	o.line, o.around, o.preview = p.Line, o.around[:0], false
	o.wrappers = o.wrappers[:0]
	if 0 < p.nuls && p.nuls < MaxEventSize { // a trail may have registered the line with the NULs before it
		o.wrappers = append(o.wrappers, Wrapper{Text: append(make([]byte, p.nuls), p.Text...)})
	}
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
	if err != nil {
		o.startRow(p.table.preview)
		e := o.parse(p.Text)
		if !e.JSON.Exists() {
			e.Err = err
		}
		o.visit(e)
	}
}

// Event returns raw as one event, whatever it holds, with the fields that stand for a saved context.
func (o *Opener) Event(raw []byte, line int64, context event.Context) Entry {
	o.around = o.around[:0]
	for _, l := range context {
		o.pushContext(l.Transport, []byte(timeText(&l)), []byte(l.Host), []byte(l.Source))
	}
	e := o.parse(raw)
	e.Line, e.Around = line, o.around
	return e
}

// timeText writes a layer's time so that it reads as it did: with no zone, if it had none.
func timeText(l *event.Layer) string {
	if l.Clock.Valid {
		return strings.TrimSuffix(l.Clock.String(), "Z")
	}
	return l.Time.String()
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
	e.Line, e.Around, e.Preview, e.Split = o.line, o.around, o.preview, o.split
	e.Wrappers, e.Envelopes = o.wrappers, o.envelopes
	o.visited++
	o.entry = e // passing &e would allocate
	return o.Visit(&o.entry)
}

// parse reads one event's text.
func (o *Opener) parse(raw []byte) Entry {
	e, tree := Entry{Raw: raw}, &o.trees[o.depth]
	if !startsObject(raw) {
		if lacksStart(raw) {
			e.Err = errNoStart
		}
		return e
	}
	e.Err = tree.ParseAll(raw)
	e.JSON = tree.Root()
	return e
}

// lacksStart reports whether text looks like the end of a JSON object whose start was lost.
func lacksStart(text []byte) bool {
	before, _, _ := bytes.Cut(text, []byte("{"))
	return bytes.HasSuffix(text, []byte("}")) && bytes.Contains(before, []byte(`":`)) && bytes.Contains(before, []byte(`,"`))
}

// text opens what may be one event, as it nearly always is, or several.
func (o *Opener) text(b []byte) {
	tree := &o.trees[o.depth]
	start := b[jsontree.SkipSpace(b, 0):]
	mayBeJSON := len(start) > 0 && (start[0] == '{' || start[0] == '"' && o.depth == 0 || startsArray(start))
	if mayBeJSON && tree.ParseAll(b) == nil {
		o.value(tree.Root())
		return
	}
	for {
		b = bytes.TrimPrefix(b[skipGap(b):], []byte(byteOrderMark))
		if len(b) == 0 {
			return
		}
		n, _ := entryEnd(b, 0, true)
		if hole := bytes.Index(b[:n], []byte(lostBlock)); hole > 0 {
			n = hole
		}
		if e := o.parse(trimEnding(b[:n])); e.Err == nil && e.JSON.Exists() {
			o.value(e.JSON)
		} else if len(e.Raw) > 0 && !o.header(e.Raw) {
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
		if !v.First().Exists() && o.depth > 0 {
			o.visit(Entry{Raw: v.Raw()})
		}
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
		before := o.visited
		unwrapped := o.depth < maxWrappers && o.unwrap(v)
		// Only an outermost wrapper may be empty, as Splunk's messages are. An empty inner one is itself an event.
		if !unwrapped || o.visited == before && o.depth > 0 {
			o.visit(Entry{Raw: v.Raw(), JSON: v})
		}
	}
}

// unwrap opens v if it is a wrapper around events.
func (o *Opener) unwrap(v jsontree.Value) bool {
	return o.splunkExport(v) || o.splunkResults(v) || o.hec(v) || o.envelope(v) || o.otlp(v) || o.splunkRow(v) || o.recovered(v) || o.dropFrom(v)
}

// An eventChoice says whether a row's event is its payload, such as _raw, or the whole row.
// A payload that holds a call is always the event.
type eventChoice uint8

const (
	// payloadIsEvent takes the row only if it is a call, and the payload is one line of text.
	payloadIsEvent eventChoice = iota
	// rowMayBeCall takes the row if it is a call.
	rowMayBeCall
	// rowIsEvent takes the row, call or not.
	rowIsEvent
)

// body opens a container's payload, or else the row that whole returns.
func (o *Opener) body(payload []byte, choice eventChoice, whole func() []byte) {
	o.depth++
	defer func() { o.depth-- }()
	payload = trimEnding(payload[jsontree.SkipSpace(payload, 0):])
	if len(payload) > 0 {
		isLine := !startsObject(payload) && !startsArray(payload) && !bytes.Contains(payload, []byte("\n"))
		if !isLine && choice == payloadIsEvent {
			o.text(payload)
			return
		}
		if isLine && o.header(payload) {
			return
		}
		e := o.parse(payload)
		if e.Err != nil {
			o.text(payload)
			return
		}
		if e.JSON.Exists() {
			e.Raw = e.JSON.Raw()
			if o.dropFrom(e.JSON) {
				return
			}
		}
		e.Tentative = true
		if o.visit(e) {
			return
		}
	}
	e := o.parse(whole())
	if len(payload) == 0 && e.Err == nil && e.JSON.Exists() && o.dropFrom(e.JSON) {
		return
	}
	e.Tentative = len(payload) > 0 && choice != rowIsEvent
	if !o.visit(e) && e.Tentative {
		o.text(payload)
	}
}
