package ingest

import "time"

// A Record stands for a call. It is what gets committed and sealed. An empty
// string or a zero value is null: the log did not say.
type Record struct {
	Time       Time
	Server     string
	Tool       string
	Actor      string
	ArgsHash   string // the event's own, which can be any text, else the arguments' Hash
	Outcome    Outcome
	EventHash  Hash // zero for a response whose request is not in the input
	ResultHash Hash // zero unless the response is a separate event
}

// An Outcome says how a call ended.
type Outcome string

// The outcomes.
const (
	OK         Outcome = "ok"
	Failed     Outcome = "error"
	Denied     Outcome = "denied"
	Unknown    Outcome = "unknown"
	Unreadable Outcome = "unreadable"
)

// A Time is an instant to the millisecond. The zero Time is null.
type Time struct {
	Millis int64 // since the Unix epoch
	Valid  bool
}

// TimeOf cuts t to the millisecond.
func TimeOf(t time.Time) Time { return Time{Millis: t.UnixMilli(), Valid: true} }

// UTC returns t as a time.Time.
func (t Time) UTC() time.Time { return time.UnixMilli(t.Millis).UTC() }

// String returns t as a record spells it, or "" if t is null.
func (t Time) String() string { return string(t.appendText(make([]byte, 0, 32))) }

// A Hash is a SHA-256 digest. The zero Hash is null.
type Hash [32]byte

// IsZero reports whether h is null.
func (h Hash) IsZero() bool { return h == Hash{} }

// String returns 0x and 64 hex digits, or "" if h is null.
func (h Hash) String() string { return string(h.appendText(make([]byte, 0, 66))) }
