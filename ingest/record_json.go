package ingest

import (
	"bytes"
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"trailctl/ingest/internal/instant"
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
	dst, _ = jsontext.AppendQuote(dst, s) // invalid UTF-8, which Read never yields, becomes U+FFFD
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
	if written := record.AppendJSON(make([]byte, 0, len(data))); !bytes.Equal(written, data) && HashEvent(written) != HashEvent(data) {
		return errors.New("not a record: a field is missing or is not spelled as trailctl writes it")
	}
	*r = record
	return nil
}

// ParseHash reads 0x and 64 hex digits.
func ParseHash(text string) (h Hash, err error) {
	digits, ok := strings.CutPrefix(text, "0x")
	if ok && len(digits) == hex.EncodedLen(len(h)) {
		if _, err = hex.Decode(h[:], []byte(digits)); err == nil {
			return h, nil
		}
	}
	return Hash{}, fmt.Errorf("%.80q is not a hash, which is 0x and 64 hex digits", text)
}

// AppendText appends what String returns.
func (h Hash) AppendText(dst []byte) ([]byte, error) { return h.appendText(dst), nil }

func (h Hash) appendText(dst []byte) []byte {
	if h.IsZero() {
		return dst
	}
	return hex.AppendEncode(append(dst, "0x"...), h[:])
}

func (h Hash) appendJSON(dst []byte) []byte {
	if h.IsZero() {
		return append(dst, "null"...)
	}
	return append(h.appendText(append(dst, '"')), '"')
}

// MarshalText returns what String does.
func (h Hash) MarshalText() ([]byte, error) { return h.AppendText(nil) }

// MarshalJSON returns a string, or null for the zero Hash.
func (h Hash) MarshalJSON() ([]byte, error) { return h.appendJSON(nil), nil }

// UnmarshalText reads what MarshalText writes.
func (h *Hash) UnmarshalText(text []byte) (err error) {
	if *h = (Hash{}); len(text) > 0 {
		*h, err = ParseHash(string(text))
	}
	return err
}

// ParseTime reads a time in any spelling that a log may have. The zone, which
// may be nil, serves a text that has no zone or an ambiguous one.
func ParseTime(text string, zone *time.Location) (Time, error) {
	millis, err := instant.Parse([]byte(text), zone)
	if err != nil {
		return Time{}, fmt.Errorf("%.60q %w; write it like 2026-08-26T14:00:00Z", text, err)
	}
	return Time{Millis: millis, Valid: true}, nil
}

// AppendText appends what String returns.
func (t Time) AppendText(dst []byte) ([]byte, error) { return t.appendText(dst), nil }

func (t Time) appendText(dst []byte) []byte {
	if !t.Valid {
		return dst
	}
	// The standard layout is several times faster than one with a fraction.
	utc := t.UTC()
	dst = utc.AppendFormat(dst, time.RFC3339)
	milli := utc.Nanosecond() / 1e6
	return append(dst[:len(dst)-1], '.', byte('0'+milli/100), byte('0'+milli/10%10), byte('0'+milli%10), 'Z')
}

func (t Time) appendJSON(dst []byte) []byte {
	if !t.Valid {
		return append(dst, "null"...)
	}
	return append(t.appendText(append(dst, '"')), '"')
}

// MarshalText returns what String does.
func (t Time) MarshalText() ([]byte, error) { return t.AppendText(nil) }

// MarshalJSON returns a string, or null for the zero Time.
func (t Time) MarshalJSON() ([]byte, error) { return t.appendJSON(nil), nil }

// UnmarshalText reads what MarshalText writes, or any other time that has a zone.
func (t *Time) UnmarshalText(text []byte) (err error) {
	if *t = (Time{}); len(text) > 0 {
		*t, err = ParseTime(string(text), nil)
	}
	return err
}
