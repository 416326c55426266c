package trail

import (
	"encoding/hex"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"unicode/utf8"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/seal"
)

// A Receipt is what a third party needs to check one entry. What users of
// Lemma's SDK keep is a Receipt too, with fewer members.
type Receipt struct {
	Kind string `json:"kind,omitzero"` // from format 2 on

	// These are in a receipt that shows all.
	DocHash    seal.DocHash      `json:"docHash,omitzero"`
	CID        string            `json:"cid,omitzero"`
	Root       *commit.Hash      `json:"root,omitzero"`
	Randomness commit.Randomness `json:"randomness,omitzero"`

	Record     jsontext.Value `json:"record,omitzero"` // the members that are shown
	Ciphertext []byte         `json:"ciphertext,omitzero"`

	// From format 2 on, each field of the leaf has its digest, and its salt too if it is shown.
	Subject *string             `json:"subject,omitzero"`
	Details event.Hash          `json:"details,omitzero"`
	Salts   ByField[Salt]       `json:"salts,omitzero"`
	Digests ByField[event.Hash] `json:"digests,omitzero"`

	Proof  *Proof      `json:"proof,omitzero"`
	Events []EventText `json:"events,omitzero"` // the request, then the response, of those that the entry has

	// Sealed is a whole Receipt, sealed to its reader. If it is set, no other member is.
	Sealed []byte `json:"sealedReceipt,omitzero"`

	// Step is a line of a proof of completeness that is no receipt. If it is set, no other member is.
	Step jsontext.Value `json:"completeness,omitzero"`

	Others jsontext.Value `json:",embed"` // any members that are none of these
}

// ByField has a value for each field of a leaf. In JSON it is an object of those that are not zero.
type ByField[T Salt | event.Hash] [FieldCount]T

// MarshalJSONTo implements json.MarshalerTo.
func (b *ByField[T]) MarshalJSONTo(encoder *jsontext.Encoder) error {
	text := append(encoder.AvailableBuffer(), '{')
	for f, value := range b {
		if value == *new(T) {
			continue
		}
		if len(text) > 1 {
			text = append(text, ',')
		}
		var bytes [len(event.Hash{})]byte // T stands for arrays of two lengths, so value cannot be sliced
		for i := range len(value) {
			bytes[i] = value[i]
		}
		text = append(append(append(text, '"'), fieldNames[f]...), `":"0x`...)
		text = append(hex.AppendEncode(text, bytes[:len(value)]), '"')
	}
	return encoder.WriteValue(append(text, '}'))
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (b *ByField[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	var members map[Field]T
	err := json.UnmarshalDecode(decoder, &members)
	for f, value := range members {
		b[f] = value
	}
	return err
}

// A Proof leads from an entry to the checkpoint that vouches for it.
type Proof struct {
	Index      int64          `json:"index"`
	Path       []event.Hash   `json:"path"`
	Checkpoint jsontext.Value `json:"checkpoint"` // raw, because a whole run's receipts share it
}

// An EventText is an event exactly as it was logged: in JSON a string or, if it
// is not valid UTF-8, an object with its bytes. So is a very long one, which
// escapes could swell to six times its size.
type EventText []byte

type eventBytes struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSONTo implements json.MarshalerTo.
func (e EventText) MarshalJSONTo(encoder *jsontext.Encoder) error {
	if len(e) <= 8<<20 && utf8.Valid(e) {
		return encoder.WriteToken(jsontext.String(string(e)))
	}
	return json.MarshalEncode(encoder, eventBytes{e})
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (e *EventText) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() == '"' {
		var text string
		err := json.UnmarshalDecode(decoder, &text)
		*e = EventText(text)
		return err
	}
	var wrapped eventBytes
	err := json.UnmarshalDecode(decoder, &wrapped)
	*e = wrapped.Base64
	return err
}

// Texts lists the events that an entry has.
func (e Events) Texts() (texts []EventText) {
	for _, text := range e {
		if len(text) > 0 {
			texts = append(texts, text)
		}
	}
	return texts
}

// EventsMatch reports whether the receipt's events are the ones that record binds.
func (r *Receipt) EventsMatch(record *event.Record) bool {
	var events Events
	first := event.Request
	if record.EventHash.IsZero() {
		first = event.Response
	}
	if first+len(r.Events) > len(events) {
		return false
	}
	for i, text := range r.Events {
		events[first+i] = text
	}
	return events.Match(record)
}
