package container

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"unicode/utf8"
)

var errBadXML = errors.New("its XML is malformed")

func startsXML(b []byte) bool {
	return bytes.HasPrefix(b, []byte("<?xml")) || startsTag(b, "results") || startsTag(b, "response")
}

func startsTag(b []byte, name string) bool {
	n := 1 + len(name)
	return len(b) > n && b[0] == '<' && string(b[1:n]) == name && bytes.IndexByte([]byte(" \t\r\n/>"), b[n]) >= 0
}

// xml takes each result and message. An export has many root elements, and a
// damaged result must not end it, so only those two are parsed as XML.
func (s *splitter) xml() {
	const format = "Splunk XML"
	s.notes.found(format)
	t, inside := &table{format: format, syntax: xmlRow}, false
	for s.skipSpace() {
		if bytes.HasPrefix(s.peek(2), []byte(`{"`)) {
			s.entry()
			continue
		}
		if s.rest()[0] != '<' {
			n := bytes.IndexAny(s.rest(), "<\n")
			if n < 0 {
				n = len(s.rest())
			}
			s.skip(n)
			continue
		}
		n, ok := s.find(0, ">")
		tag := s.rest()[:n]
		empty := bytes.HasSuffix(tag, []byte("/>"))
		switch {
		case !ok:
		case startsTag(tag, "results"):
			preview := bytes.Contains(tag, []byte("preview='1'")) || bytes.Contains(tag, []byte(`preview="1"`))
			t, inside = &table{format: format, syntax: xmlRow, preview: preview}, !empty
			s.notes.answered = true
		case startsTag(tag, "/results"):
			inside = false
		case startsTag(tag, "result") && !empty:
			if n, ok = s.resultEnd(n); ok {
				s.take(n, t)
				continue
			}
		case startsTag(tag, "msg") && !empty:
			if n, ok = s.find(n, "</msg>"); ok {
				s.xmlMessage(s.rest()[:n])
			}
		}
		if !ok {
			s.cutOff(halfWritten)
			return
		}
		s.skip(n)
	}
	if inside {
		s.cutOff("before the end of its XML results")
	}
}

// resultEnd finds a result's end tag, or the next result if this one lost it.
func (s *splitter) resultEnd(n int) (int, bool) {
	for {
		var ok bool
		if n, ok = s.find(n, "result"); !ok {
			return n, false
		}
		b := s.peek(n + 1)
		if open := n - len("<result"); startsTag(b[open:], "result") {
			return open, true
		}
		if startsTag(b[n-len("</result"):], "/result") {
			return n + 1, true
		}
	}
}

func (s *splitter) xmlMessage(element []byte) {
	var m struct {
		Type string `xml:"type,attr"`
		Text string `xml:",chardata"`
	}
	if xml.Unmarshal(escapeForbidden(element), &m) != nil {
		s.notes.Incomplete.Addf(s.line, "a message from Splunk cannot be read")
	}
	s.notes.message(s.line, m.Type, m.Text)
}

func (o *Opener) xmlRow(element []byte, t *table) error {
	decoder := xml.NewDecoder(bytes.NewReader(escapeForbidden(element)))
	var value []byte
	inValue := false
	for {
		token, err := decoder.RawToken()
		if errors.Is(err, io.EOF) && !inValue && bytes.HasSuffix(element, []byte("</result>")) {
			break
		}
		if err != nil {
			o.around = o.around[:0]
			return errBadXML
		}
		switch token := token.(type) {
		case xml.StartElement:
			if token.Name.Local == "text" || token.Name.Local == "v" {
				value, inValue = nil, len(o.around) > 0
			}
			for _, attr := range token.Attr {
				if token.Name.Local == "field" && attr.Name.Local == "k" {
					o.push(Field{name: []byte(attr.Value)})
				}
				if attr.Name.Local == "trunc" && attr.Value != "0" && !t.preview {
					o.Notes.Incomplete.Addf(o.line, "Splunk truncated this event for the export; export again with max_lines=0")
				}
			}
		case xml.CharData: // also that inside highlight tags
			if inValue {
				value = append(value, token...)
			}
		case xml.EndElement:
			if inValue && (token.Name.Local == "text" || token.Name.Local == "v") {
				field := &o.around[len(o.around)-1]
				field.list, inValue = append(field.list, unescapeForbidden(value)), false
			}
		}
	}
	o.startRow(t.preview)
	o.row(0, payloadIsEvent)
	return nil
}

// A log can hold bytes that XML forbids. To get one through the decoder, it is
// escaped as the private-use character escapeBase plus its value.
const escapeBase = 0x10fe00

func isEscapedByte(r rune) bool { return r&^0xff == escapeBase }

func escapeForbidden(b []byte) []byte {
	out := make([]byte, 0, len(b))
	for len(b) > 0 {
		r, size := utf8.DecodeRune(b)
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r >= utf8.RuneError && r <= 0xffff || isEscapedByte(r) {
			for _, c := range b[:size] {
				out = utf8.AppendRune(out, escapeBase+rune(c))
			}
		} else {
			out = append(out, b[:size]...)
		}
		b = b[size:]
	}
	return out
}

func unescapeForbidden(b []byte) []byte {
	out := make([]byte, 0, len(b))
	for _, r := range string(b) {
		if isEscapedByte(r) {
			out = append(out, byte(r))
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return out
}
