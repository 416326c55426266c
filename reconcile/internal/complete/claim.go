// Package complete defines a proof of completeness, and checks one against its own
// hashes. It does no I/O. Whether its checkpoints are registered is its caller's question.
//
// A proof starts with a [Claim]. It then goes down the chain from its newest checkpoint,
// and opens every segment, block and call that the outlines do not put outside the claim's period.
package complete

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/reconcile/internal/receipt"
)

// A Claim says which calls a proof has all of.
type Claim struct {
	Trail   trail.ID   `json:"trail"`
	Through int        `json:"through"` // the newest checkpoint
	Since   event.Time `json:"since"`   // included
	Until   event.Time `json:"until"`   // not included

	Servers  []string `json:"servers,omitempty"`
	Tools    []string `json:"tools,omitempty"`
	Actors   []string `json:"actors,omitempty"`
	Subjects []string `json:"subjects,omitempty"` // the pseudonym of each actor
	Outcomes []string `json:"outcomes,omitempty"`
}

// A Step is a line of a proof that is no receipt. It has one member.
type Step struct {
	Claim *Claim `json:"claim,omitzero"`

	// Pseudonym is a receipt that shows an actor beside their subject.
	Pseudonym jsontext.Value `json:"pseudonym,omitzero"`

	Run    *Run            `json:"run,omitzero"`
	Blocks []trail.Stretch `json:"blocks,omitzero"`

	// Other is a receipt with no proof, which shows why a call does not fit.
	Other jsontext.Value `json:"other,omitzero"`

	// Withheld stands for whatever should come next: a pseudonym, all earlier runs, a segment or a block.
	Withheld Reason     `json:"withheld,omitzero"`
	Erased   event.Hash `json:"erased,omitzero"` // the leaf of one entry

	End event.Hash `json:"end,omitzero"` // the hash of the Claim
}

// A Run is a checkpoint and its outline.
type Run struct {
	Checkpoint jsontext.Value `json:"checkpoint"`
	Outline    *trail.Outline `json:"outline"`
	Leap       int            `json:"leap,omitzero"` // the First of the outline's Leap that the proof takes
}

// A Reason says why a proof lacks a part. It is the exporter's word.
type Reason string

// The reasons.
const (
	Pruned  Reason = "pruned"
	Damaged Reason = "damaged"
	Format1 Reason = "format 1"
	NoLeaf  Reason = "no leaf"
)

var reasons = []Reason{Pruned, Damaged, Format1, NoLeaf}

// ParseStep reads a step, and refuses any member that nothing would check.
func ParseStep(text []byte) (*Step, error) {
	var members map[string]jsontext.Value
	step := new(Step)
	if err := errors.Join(json.Unmarshal(text, &members), json.Unmarshal(text, step, json.RejectUnknownMembers(true))); err != nil || len(members) != 1 {
		return nil, errors.New("not a step of a proof of completeness, which has one known member")
	}
	return step, nil
}

// Line returns the step as a line among receipts.
func (s *Step) Line() (*trail.Receipt, error) {
	text, err := json.Marshal(s)
	return &trail.Receipt{Step: text}, err
}

// Hash is what a proof ends with. It shows an edit of the claim that happens to leave it true.
func (c *Claim) Hash() event.Hash {
	text, _ := json.Marshal(c) // what is not UTF-8 fails when the claim's line is written
	return event.HashOf(text)
}

// Meets reports whether entries of these times can be in the claim's period.
func (c *Claim) Meets(t trail.Times) bool {
	return t.Untimed || !t.Span.IsZero() && t.Span.To.Millis >= c.Since.Millis && t.Span.From.Millis < c.Until.Millis
}

// Fields returns those by which a call is chosen.
func (c *Claim) Fields() receipt.Fields {
	fields := receipt.Fields(1 << trail.FieldTime)
	for _, test := range c.tests(new(event.Record), "") {
		if len(test.among) > 0 {
			fields |= 1 << test.field
		}
	}
	return fields
}

type test struct {
	field trail.Field
	value string
	among []string
}

func (c *Claim) tests(r *event.Record, subject string) [4]test {
	return [...]test{
		{trail.FieldServer, r.Server, c.Servers}, {trail.FieldTool, r.Tool, c.Tools},
		{trail.FieldSubject, subject, c.Subjects}, {trail.FieldOutcome, string(r.Outcome), c.Outcomes},
	}
}

// Excludes returns the first of the shown fields by which a call does not fit. A call with no
// time can be in any period. One whose outcome is unknown can have any, in a response that came apart from it.
func (c *Claim) Excludes(r *event.Record, subject string, shown receipt.Fields) (trail.Field, bool) {
	if shown.Has(trail.FieldTime) && r.Time.Valid && (r.Time.Millis < c.Since.Millis || r.Time.Millis >= c.Until.Millis) {
		return trail.FieldTime, true
	}
	for _, t := range c.tests(r, subject) {
		if shown.Has(t.field) && len(t.among) > 0 && !slices.Contains(t.among, t.value) && (t.field != trail.FieldOutcome || r.Outcome != event.Unknown) {
			return t.field, true
		}
	}
	return 0, false
}

// Sentence says what a whole proof of the claim, with so many receipts, proves.
func (c *Claim) Sentence(receipts int64) string {
	var filter strings.Builder
	describe := func(lead string, names []string) {
		for _, name := range names {
			filter.WriteString(lead + strconv.Quote(name))
			lead = " or "
		}
	}
	describe(" by ", c.Actors)
	describe(" to the tool ", c.Tools)
	describe(" on the server ", c.Servers)
	describe(" with the outcome ", c.Outcomes)
	if len(c.Outcomes) > 0 && !slices.Contains(c.Outcomes, string(event.Unknown)) {
		filter.WriteString(" or an unknown one")
	}
	has := fmt.Sprintf("exactly these %d calls", receipts)
	if receipts <= 1 {
		has = [...]string{"no call", "exactly this one call"}[receipts]
	}
	return fmt.Sprintf("up to checkpoint %d, trail %s has %s%s from %s until %s.", c.Through, c.Trail, has, &filter, c.Since, c.Until)
}
