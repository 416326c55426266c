package container

import (
	"bytes"
	"hash/maphash"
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

// envelopeOf spares most events the search: nearly every event of a log starts with the same key.
func (o *Opener) envelopeOf(v jsontree.Value) *envelope {
	for first := range v.Children() {
		if !bytes.Equal(first.Key(), o.firstKey) || o.firstKey == nil {
			o.firstKey, o.candidates.objects = append(o.firstKey[:0], first.Key()...), o.candidates.objects[:0]
			for _, e := range o.Rules.objects {
				if e.writes(o.firstKey) {
					o.candidates.objects = append(o.candidates.objects, e)
				}
			}
		}
		return o.candidates.envelopeOf(v)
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
	if o.envelopes = append(o.envelopes, e.Name); e.Each != nil { // a whole document was never an event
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
		// Docker marks no piece. A character that it splits grows by a few bytes.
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

func (o *Opener) rows(e *envelope, v jsontree.Value) {
	for _, p := range e.Partial {
		if said := p.in(v).Raw(); !slices.Contains([]string{"", "null", "false", "0", `""`, "[]"}, string(said)) {
			o.Notes.Incomplete.Addf(o.line, "%s says that this is only a part of the result (%s); export it again", e.Name, p[len(p)-1])
		}
	}
	count := 0
	for row := range e.Each.in(v).Children() {
		if count++; !o.openEnvelope(e.row, row) {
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
	for _, e := range o.Rules.headers {
		at := e.Header.FindSubmatchIndex(line[:min(len(line), maxHeader)])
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
			logged = stamp.AddDate(2000, 0, 0).AppendFormat(nil, time.DateTime) // a leap year has every day
		}
		if o.pushContext(e.Transport, logged, group("host"), group("source")); splits {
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

// A level is how far an Opener had come when it entered a wrapper.
type level struct{ around, wrappers, envelopes int }

// enter goes into a wrapper that has the given text.
func (o *Opener) enter(text []byte) level {
	before := level{len(o.around), len(o.wrappers), len(o.envelopes)}
	o.depth, o.wrappers = o.depth+1, append(o.wrappers, Wrapper{text, len(o.around)})
	return before
}

func (o *Opener) leave(to level) {
	o.depth, o.around, o.wrappers = o.depth-1, o.around[:to.around], o.wrappers[:to.wrappers]
	o.envelopes = o.envelopes[:to.envelopes]
}

func (o *Opener) pushContext(transport event.Transport, at, host, source []byte) {
	names := partNamesOf(transport)
	for i, text := range [...][]byte{at, host, source} {
		if len(text) > 0 && names[i] != nil {
			o.push(Field{name: names[i], text: text, transport: transport})
		}
	}
}

// A Split says that an entry's text is, or may be, a piece of a line that a transport split.
type Split struct {
	Key  uint64 // the same for the pieces of one line; zero if the transport splits none
	Text []byte
}

// A Fragment is such a piece, left unopened until its neighbours are known.
type Fragment struct {
	Split
	More  bool // the line goes on
	Depth int  // how many containers are around it

	line      int64
	preview   bool
	around    Fields
	envelopes []string
}

var joinSeed = maphash.MakeSeed()

// splitLine opens the text of a transport that splits lines. A whole object is opened
// at once, since it nearly always is a whole line. All else waits as a Fragment.
func (o *Opener) splitLine(text []byte, more bool, join ...[]byte) {
	o.statements = o.around.AppendStatements(o.statements[:0])
	key := strconv.AppendBool(append(make([]byte, 0, 256), byte(o.depth)), o.preview)
	for _, s := range o.statements {
		join = append(join, s.Host, s.Source)
	}
	for _, part := range join {
		key = event.AppendText(key, part)
	}
	split, tree := Split{max(1, maphash.Bytes(joinSeed, key)), text}, &o.trees[o.depth]
	if !more && o.split.Key == 0 && startsObject(text) && tree.ParseAll(text) == nil {
		o.split = split
		o.value(tree.Root())
		o.split = Split{}
		return
	}
	f := &Fragment{Split: split, More: more, line: o.line, Depth: o.depth, preview: o.preview, envelopes: slices.Clone(o.envelopes)}
	for _, field := range o.around {
		if one, _ := field.values(); len(one) > 0 && !bytes.Equal(field.name, rawField) {
			f.around = append(f.around, Field{name: bytes.Clone(field.name), text: bytes.Clone(one), transport: field.transport})
		}
	}
	o.visit(Entry{Raw: text, Fragment: f})
}

// OpenJoined visits the events in a whole line, whose first piece was f.
func (o *Opener) OpenJoined(f *Fragment, text []byte) {
	o.line, o.depth, o.preview, o.around = f.line, f.Depth, f.preview, append(o.around[:0], f.around...)
	o.envelopes = append(o.envelopes[:0], f.envelopes...)
	o.text(text)
	o.depth = 0
}

// dropFrom opens v without the dropped fields, and reports whether it has any.
func (o *Opener) dropFrom(v jsontree.Value) bool {
	text := v.Raw()
	for _, p := range o.Rules.drop {
		var tree jsontree.Tree
		if p.in(v).Exists() && tree.ParseAll(text) == nil {
			text = without(tree.Root(), p)
		}
	}
	if len(text) == len(v.Raw()) {
		return false
	}
	defer o.leave(o.enter(v.Raw()))
	o.text(text)
	return true
}

// without returns an object's text less the member at a path, and otherwise as it was.
func without(root jsontree.Value, p path) []byte {
	text, parent := root.Raw(), p[:len(p)-1].in(root)
	from := parent.Offset() - root.Offset() + 1 // past the brace, and then past each member
	for member := range parent.Children() {
		end := member.Offset() - root.Offset() + len(member.Raw())
		if parent.Kind() != jsontree.Object || string(member.Key()) != p[len(p)-1] {
			from = end
			continue
		}
		if next := jsontree.SkipSpace(text, end); from == parent.Offset()-root.Offset()+1 && text[next] == ',' {
			end = next + 1
		}
		return slices.Concat(text[:from], text[end:])
	}
	return text
}
