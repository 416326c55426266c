package receipt

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/seal"
)

// Parsed is a receipt that was read, with what is sealed of it opened.
type Parsed struct {
	trail.Receipt
	Opened []byte // the sealed record, if a key opens it

	// Recomputed is the root that the record and the randomness give. It is the
	// caller's to set, from Document, since roots are best computed many at a time.
	Recomputed commit.Hash
}

// Parse decodes a line of receipts.
func Parse(text []byte, opener *seal.Opener) (c Parsed, err error) {
	r := &c.Receipt
	if err := decodeReceipt(text, r); err != nil {
		return c, err
	}
	if r.Sealed != nil {
		text, err := opener.Open(r.Sealed)
		if err != nil {
			return c, errors.New("the receipt is sealed to its recipient, and no --key opens it")
		}
		*r = trail.Receipt{}
		if err := decodeReceipt(text, r); err != nil {
			return c, err
		}
	}
	if r.Step != nil {
		if !reflect.DeepEqual(*r, trail.Receipt{Step: r.Step}) {
			return c, errors.New("a step of a proof of completeness has other members beside it")
		}
		return c, nil
	}
	if r.Ciphertext != nil {
		c.Opened, _ = opener.Open(r.Ciphertext) // an auditor's key opens the receipt, and not this
	}
	if r.Record == nil {
		r.Record = c.Opened
	}
	switch {
	case r.Proof != nil && r.Randomness == nil && r.Record != nil: // it shows only some fields
	case r.DocHash == seal.DocHash{} || r.Randomness == nil:
		return c, errors.New("not a receipt: it lacks docHash or randomness")
	case r.Record == nil && r.Ciphertext == nil:
		return c, errors.New("the receipt has neither a record nor a ciphertext")
	case r.Record == nil && seal.HashDocument(r.Ciphertext) != r.DocHash:
		r.Record = jsontext.Value("null") // it cannot be opened, and is corrupt whatever the key
	case r.Record == nil:
		return c, errors.New("the receipt has only a ciphertext, and no --key opens it")
	}
	return c, nil
}

// ParsePart decodes a receipt inside a proof of completeness, which shows only some fields.
func ParsePart(text []byte) (c Parsed, err error) {
	if err = json.Unmarshal(text, &c.Receipt); err == nil && (c.Record == nil || c.Randomness != nil || c.Sealed != nil || c.Step != nil) {
		err = errors.New("a call is shown with other members than a receipt of some fields has")
	}
	return c, err
}

// decodeReceipt lets a record be anything that JSON.parse takes. Outside the
// record, a repeated name could show one thing to a reader and another to this check.
func decodeReceipt(text []byte, receipt *trail.Receipt) error {
	err := json.Unmarshal(text, receipt)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok && jsontext.Pointer("/record").Contains(syntax.JSONPointer) {
		*receipt = trail.Receipt{}
		if err = json.Unmarshal(text, receipt, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err == nil {
			err = json.Unmarshal(bytes.Replace(text, receipt.Record, []byte("0"), 1), new(trail.Receipt))
		}
	}
	if err != nil {
		return fmt.Errorf("not a receipt, which is one JSON object on one line: %w", err)
	}
	return nil
}

// Document returns what the receipt's root is computed from, if it shows that.
func (c *Parsed) Document() (commit.Document, bool) {
	return commit.Document{JSON: c.Record, Randomness: c.Randomness}, c.Randomness != nil
}

// ParseCheckpoint reads a receipt's checkpoint. The fault says why it cannot be believed, if it can be read.
func ParseCheckpoint(text []byte) (c trail.Checkpoint, fault, err error) {
	if err := json.Unmarshal(text, &c); err != nil {
		return c, nil, fmt.Errorf("its checkpoint cannot be read: %w", err)
	}
	if format := c.Statement.Format; format > trail.Format {
		return c, nil, fmt.Errorf("it is a receipt of format %d, and this trailctl reads up to format %d; install a newer trailctl", format, trail.Format)
	}
	if roots, err := trail.Recompute(c); err != nil || roots[0] != c.Root || !c.Statement.WellFormed() || !statesOnly(text, c.Statement) {
		fault = errors.New("the receipt's checkpoint was edited: its statement does not give its root")
	}
	return c, fault, nil
}

// statesOnly reports whether a checkpoint's text has just the statement that was decoded from it.
func statesOnly(text []byte, decoded trail.Statement) bool {
	var written struct {
		Statement jsontext.Value `json:"statement"`
	}
	again, err := json.Marshal(decoded)
	return err == nil && json.Unmarshal(text, &written) == nil && event.HashOf(written.Statement) == event.HashOf(again)
}

// A Fault is what is wrong with a receipt in itself.
type Fault uint8

// The faults.
const (
	Sound         Fault = iota
	BadProof            // it does not lead to the checkpoint
	BadCiphertext       // it is not the document that the receipt names
	BadRecord           // it is not the one that was registered
	BadEvents           // they are not the ones that the record binds
	Unbound             // all is as registered, but there are members that nothing vouches for
)

// Checked is what a receipt shows, and what is wrong with it.
type Checked struct {
	Fault  Fault
	Kind   event.Kind
	Record event.Record // the members that it shows
	Shown  Fields
	Leaf   event.Hash
}

// Check checks a receipt that has a proof against its checkpoint's statement.
func (c *Parsed) Check(statement *trail.Statement) Checked {
	result := c.open(statement)
	if !statement.Proves(result.Kind, result.Leaf, c.Proof.Index, c.Proof.Path) {
		result.Fault = BadProof
	}
	return result
}

// Open checks a receipt of format 2 that has no proof, and so only shows some fields of a leaf.
func (c *Parsed) Open() Checked { return c.open(&trail.Statement{Format: trail.Format}) }

func (c *Parsed) open(statement *trail.Statement) Checked {
	var shown Fields
	for f, salt := range c.Salts {
		if salt != (trail.Salt{}) {
			shown |= 1 << f
		}
	}
	whole := shown.Has(trail.FieldRest) || statement.IsFormat1()
	result := Checked{Shown: shown}
	exact := whole && result.Record.UnmarshalJSON(c.Record) == nil
	if !whole {
		result.Record, exact = parsePart(c.Record, shown)
	}
	if !exact {
		result.Record = LenientRecord(c.Record)
	}
	root := c.RegisteredRoot()
	var edited Fields
	wellFormed := !whole || c.Randomness != nil
	if statement.IsFormat1() {
		result.Leaf = trail.Format1Leaf(root, c.DocHash)
	} else {
		var known bool
		result.Kind, result.Leaf, known = c.leaf()
		wellFormed = wellFormed && known
		edited = c.edited(&result.Record, root) & shown
	}
	switch {
	case !wellFormed || edited.Has(trail.FieldRest):
		result.Fault = BadProof
	case !c.HasOwnCiphertext():
		result.Fault = BadCiphertext
	case !exact || edited != 0 || whole && c.Recomputed != root:
		result.Fault = BadRecord
	case c.Events != nil && (!c.EventsMatch(&result.Record) || !whole && !shown.Has(trail.FieldEvents)):
		result.Fault = BadEvents
	case c.hasUnbound(statement, whole, shown):
		result.Fault = Unbound
	}
	return result
}

// RegisteredRoot returns the root that the receipt claims.
func (c *Parsed) RegisteredRoot() commit.Hash {
	if c.Root != nil {
		return *c.Root
	}
	return c.Recomputed
}

// leaf returns the leaf of the receipt's kind and digests, if it has them all.
func (c *Parsed) leaf() (kind event.Kind, leaf event.Hash, known bool) {
	digests := [trail.FieldCount]event.Hash(c.Digests)
	for kind = range event.Kind(event.Kinds) {
		if kind.String() == c.Kind {
			return kind, trail.LeafOf(kind, &digests), !slices.Contains(digests[:], event.Hash{})
		}
	}
	return event.Call, leaf, false
}

// edited returns the fields whose salts and values do not give their digests.
func (c *Parsed) edited(record *event.Record, root commit.Hash) (fields Fields) {
	values := trail.Values{Record: record, Root: root, DocHash: c.DocHash, Details: c.Details}
	if c.Subject != nil {
		values.Subject = *c.Subject
	}
	for f, salt := range c.Salts {
		if values.Digest(trail.Field(f), salt) != c.Digests[f] {
			fields |= 1 << f
		}
	}
	return fields
}

// HasOwnCiphertext reports whether the ciphertext, if there is one, is the document that the receipt names.
func (c *Parsed) HasOwnCiphertext() bool {
	return c.Ciphertext == nil || seal.HashDocument(c.Ciphertext) == c.DocHash && (c.CID == "" || c.CID == seal.CID(c.Ciphertext))
}

func (c *Parsed) hasUnbound(statement *trail.Statement, whole bool, shown Fields) bool {
	ofWhole := c.Root != nil || c.Randomness != nil || c.DocHash != seal.DocHash{} || c.Ciphertext != nil || !c.Details.IsZero()
	ofFormat2 := c.Kind != "" || c.Subject != nil || shown != 0 || c.Digests != trail.ByField[event.Hash]{} || !c.Details.IsZero()
	return len(c.Others) > 0 || c.CID != "" && c.Ciphertext == nil || ofWhole && !whole ||
		ofFormat2 && statement.IsFormat1() || c.Subject != nil && !shown.Has(trail.FieldSubject)
}

// LenientRecord reads whichever fields of a record some JSON has, and ignores the rest. It serves only to label a finding.
func LenientRecord(text []byte) event.Record {
	var fields struct{ Ts, Server, Tool, Actor, ArgsHash, Outcome jsontext.Value }
	_ = json.Unmarshal(text, &fields, json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true)) // it need not be an object
	plain := func(value jsontext.Value) string {
		text, _ := jsontext.AppendUnquote(nil, value) // nor a field a string
		return string(text)
	}
	record := event.Record{
		Server: plain(fields.Server), Tool: plain(fields.Tool), Actor: plain(fields.Actor),
		ArgsHash: plain(fields.ArgsHash), Outcome: event.Outcome(plain(fields.Outcome)),
	}
	if t, err := event.ParseTime(plain(fields.Ts), nil); err == nil {
		record.Time = t
	}
	return record
}
