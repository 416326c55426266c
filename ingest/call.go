package ingest

import "cmp"

// A Call is one tool call as a log shows it: one event, or a request and its response.
type Call struct {
	Record  Record
	Origins Origins
	Stream  Stream

	// ID is the log's own name for the call, or empty. It need not be unique,
	// and never holds argument text.
	ID string

	// Request is the only event of a one-event call. It is zero for a response
	// whose request is not in the input. Response is zero unless the response
	// is a separate event.
	Request, Response Event

	// Doubtful marks a lone response that may answer something other than a
	// tool call, such as a bare error.
	Doubtful bool

	// Dropped is set on the line by which a recorder says how many calls it
	// could not log. That line is committed, so that it cannot be removed unseen.
	Dropped uint32
}

// A Stream is where a container says that a call was logged. Either name can be
// empty. It tells apart identical events of the same instant.
type Stream struct{ Host, Source string }

// An Event is one log entry, unwrapped from its container.
type Event struct {
	Raw  []byte // the text as logged, without its line ending
	Line int64  // where its entry starts in the input, from 1
	Time Time   // the event's own time, else the container's

	// Borrowed says that Time is the container's, so Raw does not bind it.
	Borrowed bool

	// Reread says that the event lies within one of Input.Earlier.
	Reread bool

	// Part says which of the event's calls this is, from 0. Few events hold several.
	Part uint8
}

// An Origin says where a field's value came from.
type Origin uint8

// The origins. A null field is FromEvent.
const (
	FromEvent     Origin = iota // the event itself, so its hash binds the value
	FromContainer               // the wrapper, such as Splunk's source or host
	FromSession                 // another event, such as the connection's initialize
	FromOptions                 // Options.Set
)

// Origins holds the origin of each field that can come from outside the event.
type Origins struct{ Server, Actor Origin }

// Line returns where the call starts in its input.
func (c *Call) Line() int64 { return cmp.Or(c.Request.Line, c.Response.Line) }

// RequestOnly returns the call as it reads when the input lacks its response.
func (c Call) RequestOnly() Call {
	c.Response = Event{}
	c.Record.ResultHash, c.Record.Outcome = Hash{}, Unknown
	return c
}

// ResponseOnly returns the call as it reads when the input lacks its request.
func (c Call) ResponseOnly() Call {
	c.Request = Event{}
	r := c.Record
	c.Record = Record{Time: c.Response.Time, Server: r.Server, Outcome: r.Outcome, ResultHash: r.ResultHash}
	c.Origins.Actor = FromEvent
	return c
}

// asResponse turns the call of one event into that of a lone response.
func (c Call) asResponse() Call {
	c.Response, c.Record.ResultHash = c.Request, c.Record.EventHash
	return c.ResponseOnly()
}

// with joins a lone request to a lone response.
func (c Call) with(response Call) Call {
	c.Response, c.Record.Outcome, c.Record.ResultHash = response.Response, response.Record.Outcome, response.Record.ResultHash
	if c.Record.Server == "" {
		c.Record.Server, c.Origins.Server = response.Record.Server, response.Origins.Server
	}
	return c
}
