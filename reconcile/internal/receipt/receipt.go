// Package receipt writes the receipts of a vault's entries, and checks receipts
// against their own proofs. Whether a checkpoint is registered is its caller's question.
package receipt

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// Fields is a set of the fields of a leaf.
type Fields uint8

// The usual sets of fields.
const (
	// Default is what a receipt shows unless it is told otherwise.
	Default Fields = 1<<(trail.FieldOutcome+1) - 1
	// All is every field but the subject, which the record and the docHash lead to.
	All = Default | 1<<trail.FieldEvents | 1<<trail.FieldRest
)

// Has reports whether a field is in the set.
func (s Fields) Has(f trail.Field) bool { return s&(1<<f) != 0 }

// ParseFields reads the names of fields, or all.
func ParseFields(names []string) (fields Fields, err error) {
	for _, name := range names {
		var f trail.Field
		name = strings.ToLower(strings.TrimSpace(name))
		switch {
		case name == "all":
			fields |= All
		case f.UnmarshalText([]byte(name)) == nil && f <= trail.FieldSubject:
			fields |= 1 << f
		default:
			return 0, fmt.Errorf("%q is no field that a receipt can show alone; give ts, server, tool, actor, outcome or subject, or else all", name)
		}
	}
	return fields, nil
}

// Of returns an entry's receipt, less its proof.
func Of(e *trail.Entry, statement *trail.Statement, shown Fields) (r trail.Receipt) {
	if shown.Has(trail.FieldRest) && e.Kind != event.Other {
		r = trail.Receipt{DocHash: e.DocHash, CID: seal.CID(e.Sealed), Root: &e.Root, Randomness: e.Randomness[:], Ciphertext: e.Sealed}
	}
	r.Record = e.Record.AppendJSON(nil)
	if statement.IsFormat1() {
		return r
	}
	if e.Kind == event.Other {
		shown &^= 1 << trail.FieldRest
	}
	values, salts := e.Values(), trail.Salts(&e.Randomness)
	r.Kind = e.Kind.String()
	for f := range trail.FieldCount {
		r.Digests[f] = values.Digest(f, salts[f])
		if shown.Has(f) {
			r.Salts[f] = salts[f]
		}
	}
	if shown.Has(trail.FieldSubject) {
		r.Subject = &e.Subject
	}
	if shown.Has(trail.FieldRest) {
		r.Details = values.Details
	} else {
		r.Record = partOf(&e.Record, shown)
	}
	return r
}

// partOf writes the members of a record that stand for some fields.
func partOf(r *event.Record, shown Fields) jsontext.Value {
	text := []byte{'{'}
	add := func(name, value string) {
		if len(text) > 1 {
			text = append(text, ',')
		}
		text = append(text, `"`+name+`":`...)
		if value == "" {
			text = append(text, "null"...)
		} else {
			text, _ = jsontext.AppendQuote(text, value) // a record's text is valid UTF-8
		}
	}
	for f, value := range [...]string{r.Time.String(), r.Server, r.Tool, r.Actor, string(r.Outcome)} {
		if shown.Has(trail.Field(f)) {
			add(trail.Field(f).String(), value)
		}
	}
	if shown.Has(trail.FieldEvents) {
		add("eventHash", r.EventHash.String())
		add("resultHash", r.ResultHash.String())
	}
	return append(text, '}')
}

// parsePart reads what partOf wrote, and reports whether it is just that, so that nothing in it goes unbound.
func parsePart(text []byte, shown Fields) (r event.Record, exact bool) {
	var members struct {
		Time       event.Time    `json:"ts"`
		Server     string        `json:"server"`
		Tool       string        `json:"tool"`
		Actor      string        `json:"actor"`
		ArgsHash   string        `json:"-"`
		Outcome    event.Outcome `json:"outcome"`
		EventHash  event.Hash    `json:"eventHash"`
		ResultHash event.Hash    `json:"resultHash"`
	}
	err := json.Unmarshal(text, &members)
	r = event.Record(members)
	written := partOf(&r, shown)
	return r, err == nil && (slices.Equal(written, text) || event.HashOf(written) == event.HashOf(text))
}
