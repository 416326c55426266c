package output

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"strconv"
	"unicode"

	"trailctl/internal/event"
)

type jsonEncoder struct {
	w        io.Writer
	headings []heading
	keys     [][]byte // each with the punctuation around it
	line     []byte
}

func newJSONEncoder(w io.Writer, headings []heading) *jsonEncoder {
	e := &jsonEncoder{w: w, headings: headings}
	before := "{"
	for _, h := range headings {
		e.keys = append(e.keys, append(appendString([]byte(before), h.name), ':'))
		before = ","
	}
	return e
}

func (e *jsonEncoder) write(cells []cell) error {
	b := e.line[:0]
	for i := range cells {
		b = appendJSON(append(b, e.keys[i]...), e.headings[i].kind, &cells[i])
	}
	e.line = append(b, "}\n"...)
	_, err := e.w.Write(SafeJSON(e.line))
	return err
}

func (e *jsonEncoder) close() error { return nil }

// SafeJSON escapes the characters that JSON allows in a string although a
// terminal acts on them. The values stay the same.
func SafeJSON(text []byte) []byte {
	// Each of them starts with one of these bytes.
	if bytes.IndexByte(text, 0x7f) < 0 && bytes.IndexByte(text, 0xc2) < 0 && bytes.IndexByte(text, 0xe2) < 0 {
		return text
	}
	safe := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r >= 0x7f && (unicode.IsControl(r) || r >= '\u2028' && r <= '\u202e' || r >= '\u2066' && r <= '\u2069') {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = append(safe, string(r)...)
		}
	}
	return safe
}

func appendJSON(b []byte, k kind, c *cell) []byte {
	switch {
	case c.null:
		return append(b, "null"...)
	case k == integerKind:
		return strconv.AppendInt(b, c.number, 10)
	case k == timeKind:
		return append(event.At(c.number).Append(append(b, '"')), '"')
	case k == textsKind:
		b = append(b, '[')
		for _, text := range c.texts {
			b = append(appendString(b, text), ',')
		}
		return endList(b)
	case k == changesKind:
		b = append(b, '[')
		for _, change := range c.changes {
			b = appendString(append(b, `{"field":`...), change.Field)
			b = appendNullable(append(b, `,"registered":`...), change.Registered)
			b = appendNullable(append(b, `,"found":`...), change.Found)
			b = append(b, "},"...)
		}
		return endList(b)
	}
	return appendString(b, c.text)
}

func endList(b []byte) []byte { return append(bytes.TrimSuffix(b, []byte(",")), ']') }

func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // the error only says that invalid UTF-8 became U+FFFD
	return b
}

func appendNullable(b []byte, s *string) []byte {
	if s == nil {
		return append(b, "null"...)
	}
	return appendString(b, *s)
}

// plainText returns a cell for the formats that have no types: a list as JSON, and nothing for null.
func plainText(k kind, c *cell) string {
	var scratch [32]byte
	switch {
	case c.null, k >= textsKind && len(c.texts)+len(c.changes) == 0:
		return ""
	case k == textKind, k == hashKind:
		return c.text
	case k == integerKind:
		return strconv.FormatInt(c.number, 10)
	case k == timeKind:
		return string(event.At(c.number).Append(scratch[:0]))
	}
	return string(SafeJSON(appendJSON(make([]byte, 0, 256), k, c)))
}
