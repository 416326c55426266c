package container

import (
	"bytes"
	"slices"
	"strings"

	"trailctl/internal/jsontree"
)

// isResultsKey reports whether Splunk's one-document replies have this key.
func isResultsKey(key []byte) bool {
	switch string(key) {
	case "preview", "init_offset", "post_process_count", "messages", "fields", "highlighted", "results", "rows", "columns":
		return true
	}
	return false
}

// nextMember finds the key and the start of the value of the member after
// b[i], which is an opening brace or a comma.
func nextMember(b []byte, i int) (key []byte, value int, ok bool) {
	if i = jsontree.SkipSpace(b, i+1); i == len(b) || b[i] != '"' {
		return nil, 0, false
	}
	end := stringEnd(b, i+1)
	colon := jsontree.SkipSpace(b, min(end+1, len(b)))
	if colon == len(b) || b[colon] != ':' {
		return nil, 0, false
	}
	value = jsontree.SkipSpace(b, colon+1)
	return b[i+1 : end], value, value < len(b)
}

// rowsStart returns where the rows begin if b starts a results or json_rows
// document, else 0. An event that merely has a key "results" has other keys too.
func rowsStart(b []byte) (start int) {
	named := false
	for i := 0; i < len(b) && (b[i] == ',' || i == 0 && b[i] == '{'); {
		key, value, ok := nextMember(b, i)
		if !ok {
			break
		}
		if !isResultsKey(key) {
			return 0
		}
		named = named || string(key) == "fields"
		if start == 0 && b[value] == '[' && (string(key) == "results" || string(key) == "rows" && named) {
			start = value
		}
		n := bytes.IndexAny(b[value:], ",}\n")
		if bytes.IndexByte([]byte(`{["`), b[value]) >= 0 {
			var how ending
			if n, how = valueEnd(b[value:], 0, false); how != closed {
				break
			}
		}
		if n < 0 {
			break
		}
		i = jsontree.SkipSpace(b, value+n)
	}
	return start
}

func startsResults(b []byte) bool { return rowsStart(b[:min(len(b), lookAhead)]) > 0 }

// results streams a document that can be far larger than any event.
func (s *splitter) results() {
	start := rowsStart(s.rest()[:min(len(s.rest()), lookAhead)])
	head := slices.Concat(s.rest()[:start], []byte("[]}"))
	var tree jsontree.Tree
	if tree.ParseAll(head) != nil {
		s.entry()
		return
	}
	t := resultsTable(tree.Root())
	s.notes.found(t.format)
	s.add(head, nil) // for its messages
	s.skip(start)
	if rows := s.array(t); rows == 100 || rows == 50_000 {
		s.notes.Warnings.Addf(0, "it has exactly %d rows, which is where Splunk stops a page of results; see docs/splunk.md for a complete export", rows)
	}
	if !s.skipSpace() {
		s.cutOff("before the end of its JSON document")
		return
	}
	// The members after the rows are opened as a document with no rows.
	var tail []byte
	const opening = `{"results":[]`
	n, how := s.measure(func(b []byte, _ int, atEnd bool) (int, ending) {
		for size := 256; ; size *= 2 {
			tail = slices.Concat([]byte(opening), b[:min(size, len(b))])
			if n, how := valueEnd(tail, 0, atEnd && size >= len(b)); how != open || size >= len(b) {
				return n, how
			}
		}
	})
	if how == open {
		s.cutOff("before the end of its JSON document")
		return
	}
	s.add(tail[:n:n], nil)
	s.skip(n - len(opening))
}

func resultsTable(doc jsontree.Value) *table {
	t := &table{format: "Splunk results", preview: isTrue(doc.Get("preview"))}
	if doc.Get("rows").Exists() {
		t.format = "Splunk json_rows"
	} else if doc.Get("columns").Exists() {
		t.format = "Splunk json_cols"
	}
	for field := range doc.Get("fields").Children() {
		if field.Kind() == jsontree.Object {
			field = field.Get("name")
		}
		t.columns = append(t.columns, string(field.Text()))
	}
	return t
}

func isTrue(v jsontree.Value) bool { return string(v.Text()) == "true" || string(v.Text()) == "1" }

// hasOnly reports whether v is an object whose keys all pass. A wrapper is told
// by having no other keys, so that adding its keys to an event cannot hide that event.
func hasOnly(v jsontree.Value, allowed func(key []byte) bool) (ok bool) {
	for member := range v.Children() {
		if ok = allowed(member.Key()); !ok {
			break
		}
	}
	return ok
}

// splunkExport opens a line of the export endpoint or of the Web export.
func (o *Opener) splunkExport(v jsontree.Value) bool {
	if !hasOnly(v, func(key []byte) bool {
		k := string(key)
		return k == "preview" || k == "offset" || k == "lastrow" || k == "result" || k == "messages"
	}) {
		return false
	}
	result := v.Get("result")
	if result.Exists() && result.Kind() != jsontree.Object || !o.mayBeSplunks(v, result) {
		return false
	}
	o.Notes.found("Splunk JSON export")
	o.messages(v)
	preview := isTrue(v.Get("preview"))
	if !preview && o.depth == 0 {
		o.Notes.numbered = o.Notes.numbered || v.Get("offset").Exists()
		o.Notes.ended = o.Notes.ended && !v.Get("offset").Exists() || isTrue(v.Get("lastrow"))
	}
	if result.Exists() {
		o.startRow(preview)
		o.row(o.pushMembers(result), payloadIsEvent)
	}
	return true
}

// mayBeSplunks reports whether a wrapper, with its first row, holds nothing that
// opening it would drop. Inside another container, any caller could have written it.
func (o *Opener) mayBeSplunks(wrapper, row jsontree.Value) bool {
	for member := range wrapper.Children() {
		if !isSplunks(member) {
			return false
		}
	}
	return o.depth == 0 || row.Get("_raw").Exists()
}

// isSplunks reports whether a member of a wrapper has the type that Splunk gives it.
func isSplunks(member jsontree.Value) bool {
	every := func(allowed func(jsontree.Value) bool) bool {
		for element := range member.Children() {
			if !allowed(element) {
				return false
			}
		}
		return member.Kind() == jsontree.Array
	}
	switch kind := member.Kind(); string(member.Key()) {
	case "result":
		return true
	case "results":
		return every(func(row jsontree.Value) bool { return row.Kind() == jsontree.Object })
	case "rows", "columns":
		return every(func(row jsontree.Value) bool { return row.Kind() == jsontree.Array })
	case "fields":
		return every(func(f jsontree.Value) bool { return f.Kind() == jsontree.String || f.Get("name").Exists() })
	case "messages":
		return every(func(m jsontree.Value) bool {
			return m.Get("type").Exists() && hasOnly(m, func(key []byte) bool {
				return slices.Contains([]string{"type", "text", "help", "code"}, string(key))
			})
		})
	case "highlighted":
		return kind == jsontree.Object || kind == jsontree.Array
	default:
		return kind != jsontree.Object && kind != jsontree.Array && len(member.Raw()) <= len(`"18446744073709551615"`)
	}
}

// splunkResults opens what SplitStream does not stream of a one-document reply.
func (o *Opener) splunkResults(v jsontree.Value) bool {
	var first jsontree.Value
	for first = range v.Get("results").Children() {
		break
	}
	if !hasOnly(v, isResultsKey) || !o.mayBeSplunks(v, first) {
		return false
	}
	t := resultsTable(v)
	o.Notes.found(t.format)
	o.messages(v)
	if offset := v.Get("init_offset").Text(); len(offset) > 0 && string(offset) != "0" {
		o.Notes.Warnings.Addf(o.line, "this page of results starts at row %.20s; make sure that the earlier pages are read too", offset)
	}
	for _, name := range []string{"results", "rows"} {
		for row := range v.Get(name).Children() {
			o.jsonRow(row, t)
		}
	}
	var columns [][]jsontree.Value
	for column := range v.Get("columns").Children() {
		columns = append(columns, slices.Collect(column.Children()))
	}
	// Columns drop out as they end, so that a ragged table costs no more than its size.
	live := make([]int, len(columns))
	for i := range live {
		live[i] = i
	}
	for r := 0; ; r++ {
		if live = slices.DeleteFunc(live, func(i int) bool { return r >= len(columns[i]) }); len(live) == 0 {
			return true
		}
		o.startRow(t.preview)
		from := len(o.around)
		for _, i := range live {
			o.push(Field{name: t.column(i), json: columns[i][r]})
		}
		o.row(from, payloadIsEvent)
	}
}

// splunkRow opens a row that stands alone, as in Splunk 4's array. Without a
// _time it may really be an event with a key named _raw.
func (o *Opener) splunkRow(v jsontree.Value) bool {
	if !v.Get("_raw").Exists() {
		return false
	}
	o.Notes.found("Splunk rows")
	doubt := rowIsEvent
	if v.Get("_time").Exists() {
		doubt = rowMayBeCall
	}
	o.startRow(false)
	o.row(o.pushMembers(v), doubt)
	return true
}

func (o *Opener) jsonRow(row jsontree.Value, t *table) {
	o.startRow(t.preview)
	switch row.Kind() {
	case jsontree.Object:
		o.row(o.pushMembers(row), payloadIsEvent)
		return
	case jsontree.Array:
	default:
		o.visit(Entry{Raw: row.Raw()})
		return
	}
	from := len(o.around)
	for cell := range row.Children() {
		o.push(Field{name: t.column(len(o.around) - from), json: cell})
	}
	o.row(from, payloadIsEvent)
}

// startRow counts a row. Only the file's own wrapper can mark one as a preview.
func (o *Opener) startRow(preview bool) {
	if o.depth > 0 {
		return
	}
	if o.preview = preview; preview {
		o.Notes.Previews++
	} else {
		o.Notes.Rows++
	}
}

func (o *Opener) messages(v jsontree.Value) {
	if o.depth > 0 {
		return
	}
	o.Notes.answered = o.Notes.answered || !hasOnly(v, func(key []byte) bool { return string(key) == "messages" })
	for m := range v.Get("messages").Children() {
		o.Notes.message(o.line, string(m.Get("type").Text()), string(m.Get("text").Text()))
	}
}

// lossNotices are the words by which Splunk says, below the level of an error, that results are lacking.
var lossNotices = []string{"truncat", "incomplete", "finalized", "partial results", "limit reached", "prematurely", "unable to distribute"}

// ReportsLoss reports whether one of Splunk's messages says that a search lacks results.
func ReportsLoss(level, text string) bool {
	level, text = strings.ToUpper(level), strings.ToLower(text)
	return level == "FATAL" || level == "ERROR" ||
		level != "DEBUG" && slices.ContainsFunc(lossNotices, func(words string) bool { return strings.Contains(text, words) })
}

// message records what Splunk says of its own search.
func (n *Notes) message(line int64, level, text string) {
	switch level = strings.ToUpper(level); {
	case ReportsLoss(level, text):
		n.Incomplete.Addf(line, "Splunk says that the export is incomplete: %.10s: %.300s", level, text)
	case strings.HasPrefix(level, "WARN"):
		n.warned = true
		n.Warnings.Addf(line, "Splunk warns: %.300s", text)
	}
}

// hec opens an envelope of Splunk's HTTP Event Collector.
func (o *Opener) hec(v jsontree.Value) bool {
	if !hasOnly(v, func(key []byte) bool {
		k := string(key)
		return k == "time" || k == "host" || k == "source" || k == "sourcetype" || k == "index" || k == "event" || k == "fields"
	}) || !v.Get("event").Exists() {
		return false
	}
	o.Notes.found("Splunk HEC")
	from := o.pushMembers(v.Get("fields"))
	for member := range v.Children() {
		switch name := member.Key(); string(name) {
		case "fields":
		case "time":
			o.push(Field{name: timeField, json: member})
		case "event":
			o.push(Field{name: rawField, json: member})
		default:
			o.push(Field{name: name, json: member})
		}
	}
	o.row(from, payloadIsEvent)
	return true
}
