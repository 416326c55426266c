package event

import "cmp"

// A Kind says what an entry stands for.
type Kind uint8

// The kinds. Their numbers are part of the stored format.
const (
	Call          Kind = iota
	Other              // an event that is no part of a call's entry
	SecondVersion      // a registered call, as a later log had it with other content
	Kinds         = 3
)

var kindNames = [Kinds]string{"call", "event", "version"}

func (k Kind) String() string { return kindNames[k] }

// A Role says whether an entry is a request or a response whose other half was not in the input.
type Role uint8

// The roles. Their numbers are part of the stored format.
const (
	Complete     Role = iota
	Unanswered        // a request whose response was not in the input
	LoneResponse      // a response whose request was not in the input
)

// The indexes of an entry's events.
const (
	Request  = 0
	Response = 1
)

// An Entry is a call or an other event, as a log shows it.
type Entry struct {
	// Record stands for a call. An other event has no tool or arguments in it.
	Record  Record
	Origins Origins
	Stream  Stream
	Kind    Kind
	Role    Role

	// Skipped says that a shape of the user's own leaves this event out on purpose.
	Skipped bool

	// NewSinceFormat1 says that the release which stored format 1 found no call here. It is set along with Formers.
	NewSinceFormat1 bool

	// Dropped is set on the line by which a recorder says how many calls it could not log.
	Dropped uint32

	// ID is the log's own name for the call, or empty. It need not be unique, and
	// never holds argument text. Session is a hash of the server and session that the ID belongs to, or zero.
	ID      string
	Session uint64

	// SecondID ties a call to its task. A call that became a task has the task's id as its ID, and its
	// request's own here. A lone response that hands out a task, or a request for its result, has the task's here.
	SecondID string

	// Method says what sort of other event this is, such as ping. An answer has its request's.
	Method string

	// Request is the only event of most entries. Response exists if a call's
	// response is a separate event, and stands alone in a LoneResponse.
	Request, Response Event
}

// Origins holds the origin of each field that can come from outside the event.
type Origins struct{ Server, Actor Origin }

// Events returns the places of the request and the response. Either can be empty.
func (e *Entry) Events() [2]*Event { return [2]*Event{&e.Request, &e.Response} }

// First returns the request, or else the response.
func (e *Entry) First() *Event {
	if e.Request.Exists() {
		return &e.Request
	}
	return &e.Response
}

// Line returns where the entry starts in its input.
func (e *Entry) Line() int64 { return e.First().Line }

// Only returns the entry as it reads when the input has just one of its events.
func (e Entry) Only(half int) Entry {
	switch r := e.Record; {
	case !e.Request.Exists() || !e.Response.Exists():
	case half == Request:
		e.Response, e.Role, e.ID, e.SecondID = Event{}, Unanswered, cmp.Or(e.SecondID, e.ID), ""
		e.Record.ResultHash, e.Record.Outcome = Hash{}, Unknown
	default:
		e.Request, e.Kind, e.Role, e.Method, e.Origins.Actor = Event{}, Other, LoneResponse, AnyResponse, FromEvent
		if e.SecondID != "" {
			e.ID, e.SecondID = e.SecondID, e.ID
		}
		e.Record = Record{Time: e.Response.StatedTime(), Server: r.Server, Outcome: r.Outcome, ResultHash: r.ResultHash}
	}
	return e
}

// The Methods of other events that are not named after a request.
const (
	AnyResponse = "response"    // a response whose request is not known
	TaskResult  = "task result" // the result of a task; its ID is the task's
	Repeat      = "repeat"      // it only says again what an earlier event said
)

// Answer joins a lone response to an unanswered call. A call that became a task goes by the task's id, as its later result does.
func (e *Entry) Answer(response *Entry) {
	e.Response, e.Role = response.Response, Complete
	e.Record.ResultHash, e.Record.Outcome = response.Record.ResultHash, cmp.Or(response.Record.Outcome, Unknown)
	if response.SecondID != "" {
		e.ID, e.SecondID = response.SecondID, e.ID
	}
	if e.Record.Server == "" {
		e.Record.Server, e.Origins.Server = response.Record.Server, response.Origins.Server
	}
}
