package container

import (
	"slices"
	"strings"

	"trailctl/internal/jsontree"
)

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
	if result.Exists() && result.Kind() != jsontree.Object || !o.isSplunkWrapper(v, result) {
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

// isSplunkWrapper reports whether a wrapper, with its first row, holds nothing that opening it would drop.
// Inside another container any caller could have written it, so there the row must have _raw.
func (o *Opener) isSplunkWrapper(wrapper, row jsontree.Value) bool {
	for member := range wrapper.Children() {
		if !hasSplunkType(member) {
			return false
		}
	}
	return o.depth == 0 || row.Get("_raw").Exists()
}

// hasSplunkType reports whether a member of a wrapper has the type that Splunk gives it.
func hasSplunkType(member jsontree.Value) bool {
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
	if !hasOnly(v, isResultsKey) || !o.isSplunkWrapper(v, v.Get("results").First()) {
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
	o.jsonColumns(v.Get("columns"), t)
	return true
}

// jsonColumns opens each row of a table that is written column by column.
func (o *Opener) jsonColumns(array jsontree.Value, t *table) {
	var columns [][]jsontree.Value
	for column := range array.Children() {
		columns = append(columns, slices.Collect(column.Children()))
	}
	// Columns drop out as they end, so that a ragged table costs no more than its size.
	live := make([]int, len(columns))
	for i := range live {
		live[i] = i
	}
	for r := 0; ; r++ {
		live = slices.DeleteFunc(live, func(i int) bool { return r >= len(columns[i]) })
		if len(live) == 0 {
			return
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
	choice := rowIsEvent
	if v.Get("_time").Exists() {
		choice = rowMayBeCall
	}
	o.startRow(false)
	o.row(o.pushMembers(v), choice)
	return true
}

func (o *Opener) jsonRow(row jsontree.Value, t *table) {
	o.startRow(t.preview)
	switch row.Kind() {
	case jsontree.Object:
		o.row(o.pushMembers(row), payloadIsEvent)
	case jsontree.Array:
		from := len(o.around)
		for cell := range row.Children() {
			o.push(Field{name: t.column(len(o.around) - from), json: cell})
		}
		o.row(from, payloadIsEvent)
	default:
		o.visit(Entry{Raw: row.Raw()})
	}
}

// startRow counts a row. Only the file's own wrapper can mark one as a preview.
func (o *Opener) startRow(preview bool) {
	if o.depth > 0 {
		return
	}
	o.preview = preview
	if preview {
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
