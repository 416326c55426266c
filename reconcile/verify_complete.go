package reconcile

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"trailctl/commit"
	"trailctl/internal/trail"
	"trailctl/reconcile/internal/audit"
	"trailctl/reconcile/internal/complete"
	"trailctl/reconcile/internal/receipt"
)

func lineOf(r *receipt.Claim, checked receipt.Checked, checkpoint *trail.Checkpoint) complete.Line {
	line := complete.Line{Entry: checked, Checkpoint: checkpoint}
	if r.Subject != nil {
		line.Subject = *r.Subject
	}
	return line
}

// readStep checks in itself a line of a proof of completeness that is no receipt.
func (v *verifier) readStep(c *claim) error {
	step, err := complete.ParseStep(c.receipt.Step)
	if err != nil {
		return err
	}
	switch {
	case step.Run != nil:
		c.line.Checkpoint, err = v.readCheckpoint(step.Run.Checkpoint)
	case step.Pseudonym != nil:
		c.line, err = v.readPseudonym(step.Pseudonym)
	case step.Other != nil:
		var other receipt.Claim
		if other, err = receipt.ParsePart(step.Other); err == nil && other.Proof != nil {
			err = errors.New("an other call has a proof, which nothing checks")
		}
		c.line = lineOf(&other, other.Open(), nil)
	}
	c.line.Step = step
	return err
}

func (v *verifier) readPseudonym(text []byte) (line complete.Line, err error) {
	r, err := receipt.ParsePart(text)
	if err != nil || r.Proof == nil {
		return line, cmp.Or(err, errors.New("a pseudonym has no proof"))
	}
	checkpoint, err := v.readCheckpoint(r.Proof.Checkpoint)
	if err != nil {
		return line, err
	}
	return lineOf(&r, r.Check(&checkpoint.Statement), checkpoint), nil
}

// readCheckpoint asks no registry: the newest checkpoint of a proof vouches for the chain before it.
func (v *verifier) readCheckpoint(text []byte) (*trail.Checkpoint, error) {
	checkpoint, fault, err := receipt.ParseCheckpoint(text)
	if err = cmp.Or(err, fault); err == nil && len(v.view.Signers) > 0 && !slices.Contains(v.view.Signers, checkpoint.Signer()) {
		err = fmt.Errorf("checkpoint %d is not signed by %s", checkpoint.Statement.Number, v.view.SignerNames())
	}
	return &checkpoint, err
}

// A proofCheck follows the lines of a file, if they are a proof of completeness.
type proofCheck struct {
	checker *complete.Checker
	started bool
	falsity error
	line    int64 // where it showed, or the last
}

func (p *proofCheck) isAbsent() bool { return p.checker == nil && p.falsity == nil }

func (p *proofCheck) add(c *claim) {
	isFirst := !p.started
	if p.started = true; p.falsity != nil {
		return
	}
	switch p.line = c.Line; {
	case c.falsity != nil:
		p.falsity = c.falsity
	case p.checker != nil:
		p.falsity = p.checker.Add(&c.line)
	case isFirst && c.line.Step != nil && c.line.Claim != nil:
		p.checker, p.falsity = complete.NewChecker(*c.line.Claim)
	case c.line.Step != nil:
		p.falsity = errors.New("it does not start with its claim; give each proof a file of its own")
	}
}

// concludeProof adds to the receipts' verdicts that on the proof around them.
func (v *verifier) concludeProof(ctx context.Context, t *tally, p *proofCheck) (Summary, error) {
	if p.falsity == nil {
		p.falsity = p.checker.Finish()
	}
	if p.falsity == nil {
		p.falsity = v.vouchForProof(ctx, t, p.checker)
	}
	if p.falsity != nil {
		note := "the proof of completeness is false: " + p.falsity.Error()
		t.FalseProof = true
		err := t.add(Finding{Verdict: Corrupt, Kind: AboutVault, SourceFile: v.Name, Line: p.line, Note: note, identity: sha256.Sum256([]byte(note))})
		return t.conclude(), cmp.Or(err, ctx.Err())
	}
	claim := &p.checker.Claim
	t.Trail, t.Asked, t.Servers, t.Covered = string(claim.Trail), Span{claim.Since.UTC(), claim.Until.UTC()}, claim.Servers, spanOf(p.checker.Covered)
	t.Doubts = append(t.Doubts, p.checker.Gaps()...)
	summary := t.conclude()

	// To find no call is the very point of a proof of absence.
	isNoCall := func(reason string) bool { return reason == nothingChecked }
	summary.Doubts, summary.Reasons = slices.DeleteFunc(summary.Doubts, isNoCall), slices.DeleteFunc(summary.Reasons, isNoCall)
	if len(summary.Reasons) == 0 {
		summary.Result, summary.Proves = Clean, claim.Sentence(p.checker.Receipts)
	}
	return summary, ctx.Err()
}

// vouchForProof asks the registry for what a proof rests on. An error means that the proof is false.
func (v *verifier) vouchForProof(ctx context.Context, t *tally, c *complete.Checker) error {
	id, unpinned := c.Claim.Trail, v.view.Before.IsZero()
	var falsity error
	ask := func(checkpoint *trail.Checkpoint) audit.Registration {
		r := v.view.Checkpoint(ctx, id, checkpoint.Statement.Number, checkpoint, nil)
		switch {
		case r.State == audit.Contradicted:
			falsity = errors.New(r.Note)
		case r.State != audit.Confirmed:
			t.doubtf("The proof is not vouched for: %s.", r.Note)
		case r.Later:
			t.doubtf("The proof rests on checkpoint %d, which was registered after --trust-before. Export it with the same --trust-before.", r.Number)
		}
		return r
	}
	if c.Head == nil {
		return nil // which is a gap
	}
	head := ask(c.Head)
	if t.Checkpoints, t.Disregarded, t.LastRegistered = 0, 0, (time.Time{}); head.Vouches() {
		t.Checkpoints, t.LastRegistered = head.Number, head.Entry.RegisteredAt
		if !audit.Precedes(c.Claim.Until, head.Entry.RegisteredAt) {
			t.doubtf("The period ends after checkpoint %d was registered.", head.Number)
		}
	}

	// With no trusted time, whoever has the host can still add a run that misstates earlier ones, or a pseudonym.
	if c.Leaper != nil && unpinned {
		if r := ask(c.Leaper); r.Vouches() && !r.Entry.RegisteredAt.Before(c.Claim.Since.UTC()) {
			t.doubtf("The proof takes the word of checkpoint %d for earlier runs, and that was registered after the period began. --trust-before decides.", r.Number)
		}
	}
	for _, checkpoint := range c.Pseudonyms {
		if checkpoint == nil {
			continue // which is a gap
		}
		if r := ask(checkpoint); unpinned && r.Number > cmp.Or(c.Closing, head.Number) {
			t.doubtf("A pseudonym is shown only by checkpoint %d, which was made after the period was covered. --trust-before decides.", r.Number)
		}
	}

	docHash, _ := id.Locate(head.Number + 1)
	switch next := v.view.Ask(ctx, "a later checkpoint", docHash, commit.Hash{}); {
	case next.State == audit.Unanswered:
		t.doubtf("A later run cannot be ruled out: %s.", next.Note)
	case next.State != audit.Unregistered && !next.Later:
		t.doubtf("The proof leaves out checkpoint %d, registered at %s, whose run can have calls of the period. "+
			"Ask for a new proof, or give a --trust-before up to that time.", head.Number+1, next.Entry.RegisteredAt.UTC().Format(time.RFC3339))
	}
	return falsity
}
