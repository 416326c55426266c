package recorder

import (
	"encoding/json/jsontext"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"trailctl/ingest"
)

// unnamed stands in for a tool's name, without which a line would not be read as a call.
const unnamed = "(unnamed)"

// A line is a JSON object being appended to. It is built by hand because an
// encoder would respell the arguments, which are kept byte for byte.
type line []byte

func (l line) begin(t time.Time, server string) line {
	return append(l, `{"ts":"`+ingest.TimeOf(t).String()+`"`...).text("server", server)
}

func (l line) raw(name, value string) line {
	return append(append(l, `,"`+name+`":`...), value...)
}

// text adds a string, unless it is empty.
func (l line) text(name, value string) line {
	if value == "" {
		return l
	}
	l, _ = jsontext.AppendQuote(l.raw(name, ""), value) // invalid UTF-8 is replaced
	return l
}

func (l line) number(name string, n int64) line { return strconv.AppendInt(l.raw(name, ""), n, 10) }

func (l line) end() line { return append(l, "}\n"...) }

// value adds a part of a message, if it is there. What would make the line
// unreadable goes in as a string, under the name with Text added.
func (l line) value(name, raw string, depth int) line {
	switch {
	case raw == "":
		return l
	case depth >= ingest.MaxDepth || !isJSON(raw):
		return l.text(name+"Text", raw)
	}
	return l.raw(name, strings.ReplaceAll(strings.ReplaceAll(raw, "\n", " "), "\r", " "))
}

func isJSON(text string) bool {
	return jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// content adds what parts takes from a message, or, where that is too large, the message's size and hash.
func (l line) content(name string, m message, parts func(line, gjson.Result) line) line {
	if m.digest == nil {
		if longer := parts(l, gjson.ParseBytes(m.text)); len(longer)-len(l) <= maxMessage {
			return longer
		}
		m.omit()
	}
	return l.raw(name+"Omitted", fmt.Sprintf(`{"bytes":%d,"sha256":"%x"}`, m.size, m.digest))
}

func (l line) call(c *call, o Options, session string) line {
	tool := member(member(gjson.Parse(c.request.outline), "params"), "name")
	name := tool.Str
	if name == "" || len(name) > outlineString {
		name = unnamed
	}
	l = l.begin(c.start, o.Server).text("tool", name).text("actor", o.Actor)
	l = l.content("request", c.request, func(l line, request gjson.Result) line {
		params := member(request, "params")
		if name == unnamed {
			l = l.text("toolText", member(params, "name").Raw)
		}
		return l.value("args", member(params, "arguments").Raw, c.request.depth)
	})
	l = l.content("response", c.response, func(l line, response gjson.Result) line {
		return l.value("result", member(response, "result").Raw, c.response.depth).
			value("error", member(response, "error").Raw, c.response.depth)
	})
	l = l.text("outcome", string(c.outcome)).text("ended", c.ended).number("durationMs", c.duration.Milliseconds())
	if len(c.id) <= outlineString {
		l = l.value("id", c.id, strings.Count(c.id, "[")+strings.Count(c.id, "{"))
	}
	return l.text("session", session).number("seq", c.seq).end()
}

func (l line) dropped(n int64, o Options) line {
	return l.begin(time.Now(), o.Server).number("recorderDropped", n).end()
}
