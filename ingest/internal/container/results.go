package container

import (
	"bytes"
	"slices"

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

// results splits one of Splunk's one-document replies into its rows. The document can be far larger than any event.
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
