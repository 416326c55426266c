package recorder

import "bytes"

const maxField = 8 << 10 // of an event's name, or of the address in its data

// An eventStream finds the messages in server-sent events. It takes the bytes as they
// pass, since a parser that reads whole events would hold one of any size in memory.
type eventStream struct {
	messages splitter
	endpoint func(uri string) // is told where the HTTP+SSE transport takes requests
	hasIDs   bool             // so a client can resume it

	field      []byte
	inValue    bool
	valueBegun bool
	afterCR    bool
	name, data []byte // of the current event, up to maxField bytes each
}

func (s *eventStream) Write(chunk []byte) (int, error) {
	for rest := chunk; len(rest) > 0; {
		if s.afterCR && rest[0] == '\n' {
			rest = rest[1:]
		}
		s.afterCR = false
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			s.text(rest)
			break
		}
		s.text(rest[:end])
		s.endLine()
		s.afterCR, rest = rest[end] == '\r', rest[end+1:]
	}
	return len(chunk), nil
}

func appendUpToLimit(to, more []byte) []byte {
	return append(to, more[:min(len(more), maxField-len(to))]...)
}

// text takes a part of a line.
func (s *eventStream) text(part []byte) {
	if !s.inValue {
		var name []byte
		name, part, s.inValue = bytes.Cut(part, []byte(":"))
		s.field = bytes.TrimPrefix(appendUpToLimit(s.field, name), []byte("\ufeff"))
	}
	if len(part) == 0 {
		return
	}
	if !s.valueBegun {
		part, s.valueBegun = bytes.TrimPrefix(part, []byte(" ")), true
	}
	switch string(s.field) {
	case "data":
		s.messages.feed(part)
		s.data = appendUpToLimit(s.data, part)
	case "event":
		s.name = appendUpToLimit(s.name, part)
	case "id":
		s.hasIDs = true
	}
}

func (s *eventStream) endLine() {
	switch {
	case string(s.field) == "data":
		s.messages.feed([]byte("\n"))
	case len(s.field) == 0 && !s.inValue: // a blank line ends the event
		if string(s.name) == "endpoint" {
			s.endpoint(string(s.data))
		}
		s.messages.reset()
		s.name, s.data = s.name[:0], s.data[:0]
	}
	s.field, s.inValue, s.valueBegun = s.field[:0], false, false
}
