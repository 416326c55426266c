package container

import (
	"bytes"
	"io"

	"trailctl/internal/jsontree"
)

// A Mark is a place in a stream.
type Mark struct{ Offset, Line int64 }

// A Stream is text in UTF-8.
type Stream struct {
	io.Reader
	Growing  bool // its writer may not have finished its last line
	Followed bool // it is read again soon, so such a line can wait for its ending

	// From is where Reader starts, if it gives only the rest of the stream. Head is then the stream's start.
	From Mark
	Head []byte
}

// HeadSize is how much of a stream's start says what it is.
const HeadSize = readSize / 2

// A Summary is what SplitStream learned of a stream.
type Summary struct {
	Notes  Notes
	Line   int64    // where it stopped
	Whole  int64    // the bytes up to the end of the last whole entry
	SHA256 [32]byte // of those bytes

	// Rest is where splitting can start again once the stream has grown.
	Rest Mark
	// Nested says that pieces lie inside an array or a document. If not, it can start again at any piece too.
	Nested bool
}

// lookAhead is how much of the stream may be examined to tell what comes next.
const lookAhead = 64 << 10

const byteOrderMark = "\xef\xbb\xbf"

type splitter struct {
	*cursor
	notes     Notes
	indent    int   // of the current line
	scannedTo int64 // no line ends between the cursor and this offset
	cut       bool  // the rest of the stream was given up
	nested    bool
	restart   Mark // the latest place outside any array or document

	growing      bool   // the stream may be in the middle of a line
	needsNewline bool   // a last line that is not JSON is taken only once it has its line ending
	lastText     []byte // the latest line that is not JSON
}

// SplitStream cuts UTF-8 text into pieces and emits them in order, in chunks of
// bounded size. IsField tells the names that mark a line as a CSV header.
func SplitStream(stream Stream, isField func(name string) bool, emit func([]Piece) error) (Summary, error) {
	s := splitter{cursor: newCursor(stream, emit), growing: stream.Growing, needsNewline: stream.Growing && stream.Followed}
	s.offset, s.line = stream.From.Offset, max(1, stream.From.Line)
	s.mark()
	s.skipSpace()
	if stream.From.Offset > 0 {
		head := bytes.TrimPrefix(stream.Head, []byte(byteOrderMark))
		t, _ := findHeader(head[skipGap(head):], len(stream.Head) < HeadSize, isField)
		s.lines(t)
	} else if start := s.peek(HeadSize); startsXML(start) {
		s.nested = true
		s.xml()
	} else {
		t, end := findHeader(start, s.eof, isField)
		if t != nil {
			s.skip(end)
		}
		s.lines(t)
	}
	s.flush()
	s.digestPassed()
	return Summary{Notes: s.notes, Line: s.line, Whole: s.whole, SHA256: s.sum, Rest: s.restart, Nested: s.nested}, s.err
}

func (s *splitter) lines(header *table) {
	if header != nil {
		s.csv(header)
	} else {
		s.entries()
	}
	s.mark()
}

// mark notes that splitting could start again at the cursor.
func (s *splitter) mark() {
	if !s.cut {
		s.restart = Mark{s.offset + int64(s.pos), s.line}
	}
}

// skipSpace moves to the next entry, and reports whether there is one. It passes
// the byte order marks that joining files leaves behind.
func (s *splitter) skipSpace() bool {
	for s.err == nil {
		b := s.peek(len(byteOrderMark))
		n := jsontree.SkipSpace(b, 0)
		switch {
		case n > 0:
			if i := bytes.LastIndexByte(b[:n], '\n'); i >= 0 {
				s.indent = n - i - 1
			}
			s.skip(n)
		case len(b) > 0 && b[0] == 0:
			run := len(b) - len(bytes.TrimLeft(b, "\x00"))
			nuls := s.nuls + run
			s.skip(run)
			s.nuls = nuls
		case bytes.HasPrefix(b, []byte(byteOrderMark)):
			s.skip(len(byteOrderMark))
		default:
			return len(b) > 0
		}
	}
	return false
}

// cutOff gives up the rest of the stream, which holds no whole entry.
func (s *splitter) cutOff(what string) {
	if !s.cut {
		s.notes.Incomplete.Addf(s.line, "the file is cut off %s", what)
	}
	s.cut, s.pos = true, len(s.buf)
}

const halfWritten = "in a half-written entry, which is left for next time"

// entries splits any mixture of JSON values and lines of text.
func (s *splitter) entries() {
	for s.skipSpace() {
		b := s.peek(lookAhead)
		s.mark()
		switch {
		case startsArray(b):
			s.nested = true
			s.notes.found("JSON array")
			s.array(nil)
		case startsResults(b):
			s.nested = true
			s.results()
		default:
			s.entry()
		}
	}
}

// entry takes one JSON object or line of text, and any comma after it.
func (s *splitter) entry() {
	n := s.plainLine()
	if n == 0 {
		var how ending
		if n, how = s.measure(entryEnd); how == open || s.mayGoOn(s.rest()[:n]) {
			s.cutOff(halfWritten)
			return
		}
		if tail := bytes.TrimLeft(s.rest()[n:], " \t\r,"); len(tail) > 0 && tail[0] == '\n' {
			n = len(s.rest()) - len(tail) + 1
		}
	}
	if s.rest()[n-1] == '\n' {
		s.indent = 0
	}
	s.take(n, nil)
	if b := s.rest(); len(b) > 0 && b[0] == ',' {
		s.skip(1)
	}
}

// mayGoOn reports whether an entry is a last line of text that its writer may still add to.
// Such a line counts as whole if its JSON closes, and is followed by the same suffix as on the line before.
func (s *splitter) mayGoOn(text []byte) bool {
	if !s.growing || startsObject(text) {
		return false
	}
	if len(text) < len(s.rest()) {
		s.lastText = text
		return false
	}
	usualSuffix, _ := afterJSON(trimEnding(s.lastText))
	suffix, closes := afterJSON(text)
	return !closes || suffix != usualSuffix || s.needsNewline
}

// plainLine returns the length of the current line if it ends with a brace and
// the next starts with one. No JSON value spans such a break, so there is no need to scan.
func (s *splitter) plainLine() int {
	b, here := s.rest(), s.offset+int64(s.pos)
	b = b[:min(len(b), readSize)]
	from := int(max(s.scannedTo-here, 0))
	i := bytes.IndexByte(b[from:], '\n')
	if i < 0 {
		s.scannedTo = here + int64(len(b))
		return 0
	}
	i += from
	s.scannedTo = here + int64(i)
	if i+1 < len(b) && b[i+1] == '{' && bytes.HasSuffix(trimEnding(b[:i]), []byte("}")) {
		return i + 1
	}
	return 0
}

// measure reads on until end can tell where the text at the cursor ends.
func (s *splitter) measure(end func(b []byte, indent int, atEnd bool) (int, ending)) (int, ending) {
	for {
		if n, how := end(s.rest(), s.indent, s.eof); how != open || !s.more() {
			return n, how
		}
	}
}

// array takes each element of the array at the cursor, and counts them.
func (s *splitter) array(t *table) (count int) {
	s.skip(1)
	damaged := false
	for s.skipSpace() {
		end := entryEnd
		switch s.rest()[0] {
		case ']':
			s.skip(1)
			return count
		case ',':
			s.skip(1)
			continue
		case '{', '[', '"':
			end = valueEnd
		}
		n, how := s.measure(end)
		if how == open {
			s.cutOff(halfWritten)
			break
		}
		damaged = damaged || how == torn // the closing bracket may have gone with it
		s.take(n, t)
		count++
	}
	if !damaged {
		s.cutOff("before the end of its JSON array")
	}
	return count
}
