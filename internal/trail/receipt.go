package trail

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"unicode/utf8"

	"trailctl/commit"
	"trailctl/ingest"
	"trailctl/seal"
)

// A Receipt is what a third party needs to check one call. What users of
// Lemma's SDK keep is a Receipt too, with fewer members.
type Receipt struct {
	DocHash    seal.DocHash      `json:"docHash,omitzero"`
	CID        string            `json:"cid,omitzero"`
	Root       *commit.Hash      `json:"root,omitzero"`
	Randomness commit.Randomness `json:"randomness,omitzero"`
	Record     jsontext.Value    `json:"record,omitzero"`
	Ciphertext []byte            `json:"ciphertext,omitzero"`
	Proof      *Proof            `json:"proof,omitzero"`
	Events     []EventText       `json:"events,omitzero"` // the request, then the response, of those that the call has

	// Sealed stands alone. It is a whole Receipt, sealed to its reader.
	Sealed []byte `json:"sealedReceipt,omitzero"`

	Others jsontext.Value `json:",embed"` // any members that are none of these
}

// A Proof leads from a call to the checkpoint that vouches for it.
type Proof struct {
	Index      int64          `json:"index"`
	Path       []ingest.Hash  `json:"path"`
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

// Texts lists the events that a call has.
func (e Events) Texts() (texts []EventText) {
	for _, event := range e {
		if len(event) > 0 {
			texts = append(texts, event)
		}
	}
	return texts
}

// EventsMatch reports whether the receipt's events are the ones that record binds.
func (r *Receipt) EventsMatch(record *ingest.Record) bool {
	var events Events
	first := Request
	if record.EventHash.IsZero() {
		first = Response
	}
	if first+len(r.Events) > len(events) {
		return false
	}
	for i, text := range r.Events {
		events[first+i] = text
	}
	return events.Match(record)
}
