package ingest

import (
	"sync"
	"time"

	"trailctl/ingest/internal/container"
	"trailctl/internal/event"
)

// These are the types that every package of trailctl shares.
type (
	// A Call is one tool call as a log shows it, or in [Batch.Others] one other event.
	Call = event.Entry
	// An Event is one log entry, unwrapped from its containers.
	Event = event.Event
	// A Record stands for a call. It is what gets committed and sealed.
	Record = event.Record
	// An Outcome says how a call ended.
	Outcome = event.Outcome
	// A Time is an instant to the millisecond. The zero Time is null.
	Time = event.Time
	// A Hash is a SHA-256 digest. The zero Hash is null.
	Hash = event.Hash
)

// The outcomes.
const (
	OK         = event.OK
	Failed     = event.Failed
	Denied     = event.Denied
	Unknown    = event.Unknown
	Unreadable = event.Unreadable
)

// HashEvent returns the SHA-256 of an event's RFC 8785 form, in which integers
// keep all their digits. An event with no such form is hashed as its bytes.
func HashEvent(raw []byte) Hash { return event.HashOf(raw) }

// ParseTime reads a time in any spelling that a log may have. The zone, which
// may be nil, serves a text that has no zone or an ambiguous one.
func ParseTime(text string, zone *time.Location) (Time, error) { return event.ParseTime(text, zone) }

// TimeOf cuts t to the millisecond.
func TimeOf(t time.Time) Time { return event.TimeOf(t) }

// ParseHash reads 0x and 64 hex digits.
func ParseHash(text string) (Hash, error) { return event.ParseHash(text) }

// A Restorer writes events as the lines of a log, so that Read gives each its hash and context again.
type Restorer = container.Restorer

// NewRestorer returns a Restorer, which serves one goroutine.
func NewRestorer() (*Restorer, error) {
	rules, err := builtinRules()
	if err != nil {
		return nil, err
	}
	return container.NewRestorer(rules.shapes.IsField)
}

var builtinRules = sync.OnceValues(func() (*rules, error) { return Options{}.compileFor(Input{}) })
