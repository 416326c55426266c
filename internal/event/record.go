package event

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
)

// A Record stands for a call. It is what gets committed and sealed. An empty
// string or a zero value is null: the log did not say.
type Record struct {
	Time       Time
	Server     string
	Tool       string
	Actor      string
	ArgsHash   string // the event's own, else the arguments' Hash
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

// AppendJSON appends the form in which r is committed and sealed.
func (r Record) AppendJSON(dst []byte) []byte {
	dst = append(dst, `{"ts":`...)
	dst = r.Time.appendJSON(dst)
	dst = appendString(append(dst, `,"server":`...), r.Server)
	dst = appendString(append(dst, `,"tool":`...), r.Tool)
	dst = appendString(append(dst, `,"actor":`...), r.Actor)
	dst = appendString(append(dst, `,"argsHash":`...), r.ArgsHash)
	dst = appendString(append(dst, `,"outcome":`...), string(r.Outcome))
	dst = r.EventHash.appendJSON(append(dst, `,"eventHash":`...))
	if !r.ResultHash.IsZero() {
		dst = r.ResultHash.appendJSON(append(dst, `,"resultHash":`...))
	}
	return append(dst, '}')
}

func appendString(dst []byte, s string) []byte {
	if s == "" {
		return append(dst, "null"...)
	}
	dst, _ = jsontext.AppendQuote(dst, s) // invalid UTF-8, which no reader yields, becomes U+FFFD
	return dst
}

// MarshalJSON returns what AppendJSON appends.
func (r Record) MarshalJSON() ([]byte, error) { return r.AppendJSON(nil), nil }

// UnmarshalJSON accepts only the JSON value that AppendJSON writes for some
// record, so that nothing in it goes uncommitted. Key order and spacing are free.
func (r *Record) UnmarshalJSON(data []byte) error {
	var fields struct {
		Time       Time    `json:"ts"`
		Server     string  `json:"server"`
		Tool       string  `json:"tool"`
		Actor      string  `json:"actor"`
		ArgsHash   string  `json:"argsHash"`
		Outcome    Outcome `json:"outcome"`
		EventHash  Hash    `json:"eventHash"`
		ResultHash Hash    `json:"resultHash"`
	}
	if err := json.Unmarshal(data, &fields, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("not a record: %w", err)
	}
	record := Record(fields)
	if !slices.Contains([]Outcome{"", OK, Failed, Denied, Unknown, Unreadable}, record.Outcome) {
		return fmt.Errorf("not a record: unknown outcome %.40q", record.Outcome)
	}
	if written := record.AppendJSON(make([]byte, 0, len(data))); !bytes.Equal(written, data) && HashOf(written) != HashOf(data) {
		return errors.New("not a record: a field is missing or is not spelled as trailctl writes it")
	}
	*r = record
	return nil
}
