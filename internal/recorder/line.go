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

// A stamp is what every line starts with. A shipper that cuts long lines leaves it whole.
type stamp struct {
	at      time.Time
	session string
	seq     int64
	server  string
}

// name is unique to the line. A JSON-RPC id is not: each client counts from 1.
func (s stamp) name() string { return s.session + "/" + strconv.FormatInt(s.seq, 10) }

func (l line) begin(s stamp, kind string) line {
	l = append(l, `{"ts":"`+ingest.TimeOf(s.at).String()+`"`...)
	return l.text("recorder", kind).text("session", s.session).number("seq", s.seq).text("server", s.server)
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

// whole is the one line of a call that ended soon.
func (l line) whole(s stamp, c *call, e *ending) line {
	return l.begin(s, "whole").asked(c).answered(c, e).id(c).end()
}

// request and response are the two lines of a longer call.
func (l line) request(s stamp, c *call) line {
	return l.begin(s, "request").text("call", s.name()).id(c).asked(c).end()
}

func (l line) response(s stamp, c *call, e *ending) line {
	return l.begin(s, "response").text("call", c.name).id(c).method(c).text("actor", c.actor).answered(c, e).end()
}

func (l line) dropped(s stamp, n int64) line {
	return l.begin(s, "dropped").number("recorderDropped", n).end()
}

// method adds the method, unless it is that of a tool call.
func (l line) method(c *call) line {
	if c.method == callTool {
		return l
	}
	return l.text("method", c.method)
}

// subjects has, for each method, the field that says what was asked for, and the parameter that it comes from.
var subjects = map[string]struct{ field, param string }{
	callTool: {"tool", "name"}, readResource: {"uri", "uri"}, getPrompt: {"prompt", "name"},
}

func (l line) asked(c *call) line {
	subject := subjects[c.method]
	name := member(member(gjson.Parse(c.request.outline), "params"), subject.param).Str
	if name == "" || len(name) > outlineString {
		name = unnamed
	}
	l = l.method(c).text(subject.field, name).text("actor", c.actor)
	return l.content("request", c.request, func(l line, request gjson.Result) line {
		params := member(request, "params")
		if name == unnamed {
			l = l.text(subject.field+"Text", member(params, subject.param).Raw)
		}
		if len(spellings(request, "params")) > 1 || len(spellings(params, subject.param)) > 1 || len(spellings(params, "arguments")) > 1 {
			l = l.text("requestText", request.Raw) // servers differ in which one they take
		}
		return l.value("args", member(params, "arguments").Raw, c.request.depth)
	})
}

func (l line) answered(c *call, e *ending) line {
	l = l.content("response", e.response, func(l line, response gjson.Result) line {
		return l.value("result", member(response, "result").Raw, e.response.depth).
			value("error", member(response, "error").Raw, e.response.depth)
	})
	l = l.text("outcome", string(e.outcome)).text("ended", e.reason)
	if e.status != 0 {
		l = l.number("httpStatus", int64(e.status))
	}
	return l.number("durationMs", e.at.Sub(c.start).Milliseconds())
}

func (l line) id(c *call) line {
	if len(c.id) > outlineString {
		return l
	}
	return l.value("id", c.id, strings.Count(c.id, "[")+strings.Count(c.id, "{"))
}
