package container

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/jsontree"
)

// noYear is the transport of a syslog header whose time has no year and no zone. That time is only compared.
const noYear event.Transport = "syslog with no year"

// envelope opens v if a known transport wrapped it.
func (o *Opener) envelope(v jsontree.Value) bool {
	e := o.envelopeOf(v)
	return e != nil && o.openEnvelope(e, v)
}

// envelopeOf returns the first envelope that v fits, or nil. It tries only those that can have
// v's first key, and keeps that list, since nearly every event of a log starts with the same key.
func (o *Opener) envelopeOf(v jsontree.Value) *envelope {
	first := v.First()
	if !first.Exists() {
		return nil
	}
	if o.firstKey == nil || !bytes.Equal(first.Key(), o.firstKey) {
		o.firstKey, o.candidates = append(o.firstKey[:0], first.Key()...), o.candidates[:0]
		for _, e := range o.Rules.objects {
			if e.writes(o.firstKey) {
				o.candidates = append(o.candidates, e)
			}
		}
	}
	for _, e := range o.candidates {
		if e.fits(v) {
			return e
		}
	}
	return nil
}

func (o *Opener) openEnvelope(e *envelope, v jsontree.Value) bool {
	if o.depth > maxWrappers {
		return false
	}
	payload := firstIn(e.Event, v)
	text, isText := textOf(payload)
	if e.Each == nil && !isText && payload.Kind() != jsontree.Object && payload.Kind() != jsontree.Array {
		if e.Withheld != "" {
			o.Notes.Incomplete.Addf(o.line, "%s left out the text of an entry; %s", e.Name, e.Withheld)
		}
		return false
	}
	if e.Inside == "" {
		o.Notes.found(e.Name)
	}
	defer o.leave(o.enter(v.Raw()))
	o.envelopes = append(o.envelopes, e.Name)
	if e.Each != nil { // no trail has registered a document of many rows as one event
		o.wrappers = o.wrappers[:len(o.wrappers)-1]
	}
	o.pushContext(e.Transport, firstIn(e.Time, v).Text(), firstIn(e.Host, v).Text(), firstIn(e.Source, v).Text())
	switch {
	case e.Each != nil:
		o.rows(e, v)
	case !isText:
		o.value(payload)
	case e.More == nil && e.SplitAt == 0:
		o.text(text)
	default:
		// Docker does not mark a piece, so its length must tell. A character that is split adds a few bytes.
		more := e.SplitAt > 0 && e.SplitAt <= len(text) && len(text) <= e.SplitAt+12 && text[len(text)-1] != '\n'
		more = more || slices.ContainsFunc(e.More, func(c condition) bool { return c.holds(v) })
		var join [][]byte
		for _, p := range e.Join {
			join = append(join, p.in(v).Text())
		}
		o.splitLine(text, more, join...)
	}
	return true
}

// textOf returns a string, or the bytes that journald lists as numbers.
func textOf(v jsontree.Value) (text []byte, ok bool) {
	if v.Kind() != jsontree.Array {
		return v.Text(), v.Kind() == jsontree.String
	}
	for element := range v.Children() {
		n, err := strconv.ParseUint(string(element.Raw()), 10, 8)
		if err != nil {
			return nil, false
		}
		text = append(text, byte(n))
	}
	return text, text != nil
}

// rows opens each row of an envelope that holds many, and notes if it says that some are lacking.
func (o *Opener) rows(e *envelope, v jsontree.Value) {
	for _, p := range e.Partial {
		if said := p.in(v).Raw(); !slices.Contains([]string{"", "null", "false", "0", `""`, "[]"}, string(said)) {
			o.Notes.Incomplete.Addf(o.line, "%s says that this is only a part of the result (%s); export it again", e.Name, p[len(p)-1])
		}
	}
	count := 0
	for row := range e.Each.in(v).Children() {
		count++
		if !o.openEnvelope(e.row, row) {
			o.visit(Entry{Raw: row.Raw()})
		}
	}
	if total, _ := strconv.Atoi(string(e.Total.in(v).Text())); e.Total != nil && total > count {
		o.Notes.Warnings.Addf(o.line, "this page has %d of %d rows; make sure that the other pages are read too", count, total)
	}
}

// maxHeader is how far into a line its header can reach.
const maxHeader = 4 << 10

// header opens a line of text if a known transport put a header before it.
func (o *Opener) header(line []byte) bool {
	if o.depth >= maxWrappers || len(line) == 0 || line[0] == '{' {
		return false
	}
	head := line[:min(len(line), maxHeader)]
	for _, e := range o.Rules.headers {
		if slices.ContainsFunc(e.headerWords, func(word []byte) bool { return !bytes.Contains(head, word) }) {
			continue
		}
		at := e.Header.FindSubmatchIndex(head)
		if at == nil || at[0] != 0 || !bytes.HasSuffix(line, []byte(e.Trailer)) {
			continue
		}
		group := func(name string) []byte {
			if i := e.Header.SubexpIndex(name); i > 0 && at[2*i] >= 0 {
				return line[at[2*i]:at[2*i+1]]
			}
			return nil
		}
		start := at[1]
		if i := e.Header.SubexpIndex("event"); i > 0 {
			start = at[2*i]
		}
		if start <= 0 || start > len(line)-len(e.Trailer) {
			continue
		}
		payload := line[start : len(line)-len(e.Trailer)]
		splits := e.Header.SubexpIndex("more") > 0
		if e.OnlyEnvelopes && !o.isEnvelope(payload) || !splits && jsontree.SkipSpace(payload, 0) == len(payload) {
			continue
		}
		o.Notes.found(e.Name)
		defer o.leave(o.enter(line))
		o.envelopes = append(o.envelopes, e.Name)
		logged := group("time")
		if stamp, err := time.Parse(time.Stamp, string(group("stamp"))); err == nil {
			logged = stamp.AddDate(2000, 0, 0).AppendFormat(nil, time.DateTime) // 2000 has a 29 February
		}
		o.pushContext(e.Transport, logged, group("host"), group("source"))
		if splits {
			o.splitLine(payload, len(group("more")) > 0, group("join"))
		} else {
			o.text(payload)
		}
		return true
	}
	return false
}

func (o *Opener) isEnvelope(text []byte) bool {
	tree := &o.trees[o.depth+1]
	return tree.ParseAll(text) == nil && o.envelopeOf(tree.Root()) != nil
}

// A level holds the lengths of an Opener's stacks, for leave to restore.
type level struct{ around, wrappers, envelopes int }

// enter goes into a wrapper that has the given text.
func (o *Opener) enter(text []byte) level {
	before := level{len(o.around), len(o.wrappers), len(o.envelopes)}
	o.depth++
	o.wrappers = append(o.wrappers, Wrapper{text, len(o.around)})
	return before
}

func (o *Opener) leave(to level) {
	o.depth--
	o.around, o.wrappers, o.envelopes = o.around[:to.around], o.wrappers[:to.wrappers], o.envelopes[:to.envelopes]
}

func (o *Opener) pushContext(transport event.Transport, at, host, source []byte) {
	names := partNamesOf(transport)
	for i, text := range [...][]byte{at, host, source} {
		if len(text) > 0 && names[i] != nil {
			o.push(Field{name: names[i], text: text, transport: transport})
		}
	}
}
