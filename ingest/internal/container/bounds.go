package container

import (
	"bytes"
	"encoding/json/jsontext"

	"trailctl/internal/jsontree"
)

// An ending says how an entry's text ends.
type ending uint8

const (
	closed ending = iota // its brackets match
	torn                 // another entry starts before they do
	open                 // the text ran out
)

// valueEnd finds the end of the object, array or string that starts b, on a
// line with the given indent. It only matches brackets and quotes. AtEnd says
// that no more text can follow b.
//
// A value may span lines, yet a torn line must not swallow those after it. So a
// line that is indented no deeper than the first goes on only if it could not
// start an entry, or if the value then does close.
func valueEnd(b []byte, indent int, atEnd bool) (int, ending) {
	const maxSuspectDepth = 64 // bounds how often a byte is scanned
	depth, lines := 0, 0
	suspectBreak := 0 // the first line break at which the value may have been torn
	var last byte     // the latest byte that is not white space
	tear := func(at int) (int, ending) {
		if suspectBreak > 0 {
			return suspectBreak, torn
		}
		return at, torn
	}
	for i := 0; i < len(b); i++ {
		switch b[i] {
		case ' ', '\t', '\r':
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			if i = stringEnd(b, i+1); i == len(b) {
				continue
			}
			if b[i] == '\n' {
				if lines == 0 {
					return i, torn
				}
				i, last = i-1, '"'
				continue
			}
		case '\n':
			next := jsontree.SkipSpace(b, i)
			if next == len(b) {
				if atEnd && lines == 0 && (depth > 1 || last != '{') { // a lone brace starts a value of many lines
					return i, torn
				}
				i = next
				continue
			}
			column := next - bytes.LastIndexByte(b[:next], '\n') - 1
			if mayStartEntry := column <= indent && bytes.IndexByte([]byte(`}]",`), b[next]) < 0; mayStartEntry {
				if last != '[' && last != ',' && last != ':' || depth > maxSuspectDepth {
					return tear(i)
				}
				if suspectBreak == 0 {
					suspectBreak = i
				}
			}
			i, lines = next-1, lines+1
			continue
		}
		last = b[i]
		if depth <= 0 {
			return i + 1, closed
		}
	}
	if suspectBreak > 0 && (atEnd || len(b) > MaxEventSize) {
		return suspectBreak, torn
	}
	return len(b), open
}

// stringEnd returns the offset of the closing quote, or of the end of the line.
func stringEnd(b []byte, i int) int {
	for {
		i = jsontree.NextSpecial(b, i)
		switch {
		case i == len(b) || b[i] == '"' || b[i] == '\n':
			return i
		case b[i] == '\\' && i+1 < len(b) && b[i+1] != '\n':
			i++
		}
		i++
	}
}

// entryEnd finds the end of the entry that starts b: an object, with any text
// that trails it on its line, or a line of other text.
func entryEnd(b []byte, indent int, atEnd bool) (int, ending) {
	end := 0
	if startsObject(b) {
		var how ending
		if end, how = valueEnd(b, indent, atEnd); how != closed {
			return end, how
		}
		next := len(b) - len(bytes.TrimLeft(b[end:], " \t\r,"))
		switch {
		case next == len(b) && !atEnd:
			return end, open
		case next == len(b) || b[next] == '\n' || b[next] == '{' || b[next] == ']':
			return end, closed
		}
	}
	if i := bytes.IndexByte(b[end:], '\n'); i >= 0 {
		// Indented JSON after a prefix goes on for more lines.
		if line := trimEnding(b[:end+i]); end == 0 && len(line) > 1 && (line[len(line)-1] == '{' || line[len(line)-1] == '[') {
			switch n, how := indentedEnd(b[len(line)-1:], atEnd); how {
			case closed:
				return len(line) - 1 + n, closed
			case open:
				return len(b), open
			}
		}
		return end + i, closed
	}
	if !atEnd {
		return len(b), open
	}
	// A last line with no ending is whole unless JSON in it is left open.
	if i := bytes.Index(b, []byte(`{"`)); i > 0 {
		if _, how := valueEnd(b[i:], 0, true); how == open {
			return len(b), open
		}
	}
	return len(b), closed
}

// indentedEnd finds the end of the line on which the JSON at the start of b closes. Until
// then each line must be indented, so other text that ends with a bracket swallows nothing.
func indentedEnd(b []byte, atEnd bool) (int, ending) {
	for at := 0; ; {
		i := bytes.IndexByte(b[at:], '\n')
		at += i + 1
		if i < 0 || at == len(b) {
			if atEnd {
				return 0, torn
			}
			return 0, open
		}
		if b[at] == ' ' || b[at] == '\t' {
			continue
		}
		line, _, ended := bytes.Cut(b[at:], []byte("\n"))
		switch {
		case b[at] != '}' && b[at] != ']' || !jsontext.Value(b[:at+1]).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)):
			return 0, torn
		case !ended && !atEnd:
			return 0, open
		}
		return at + len(line), closed
	}
}

// lostBlock is a run of NULs, which a power cut can leave in the middle of a line. It ends an entry.
const lostBlock = "\x00\x00\x00\x00\x00\x00\x00\x00"

// skipGap returns the length of the spaces and NULs that start b. Copytruncate leaves those.
func skipGap(b []byte) int {
	n := jsontree.SkipSpace(b, 0)
	if n < len(b) && b[n] == 0 {
		return len(b) - len(bytes.TrimLeft(b, "\x00 \t\r\n"))
	}
	return n
}

// afterJSON returns what follows the JSON in a line of text, or false if it has none that closes.
func afterJSON(line []byte) (string, bool) {
	start := bytes.Index(line, []byte(`{"`))
	if start < 0 {
		return "", false
	}
	n, how := valueEnd(line[start:], 0, true)
	return string(line[start+n:]), how == closed
}

// startsObject reports whether b looks like a JSON object. What Node and Python
// print of their own objects, { key: 1 } and {'key': 1}, does not.
func startsObject(b []byte) bool {
	if len(b) == 0 || b[0] != '{' {
		return false
	}
	first := jsontree.SkipSpace(b, 1)
	i := first
	for i < len(b) && ((b[i]|0x20)-'a' < 26 || b[i] == '_') {
		i++
	}
	return i == len(b) || b[first] != '\'' && (first == 1 || i == first || b[i] != ':')
}

// startsArray reports whether b looks like an array of entries, and not like "[INFO] text".
func startsArray(b []byte) bool {
	if len(b) == 0 || b[0] != '[' {
		return false
	}
	b = b[jsontree.SkipSpace(b, 1):]
	return len(b) == 0 || b[0] == '{' || b[0] == ']' || bytes.HasPrefix(b, []byte(`"{`))
}
