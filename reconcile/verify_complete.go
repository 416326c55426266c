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

func lineOf(r *receipt.Parsed, checked receipt.Checked, checkpoint *trail.Checkpoint) complete.Line {
	line := complete.Line{Entry: checked, Checkpoint: checkpoint}
	if r.Subject != nil {
		line.Subject = *r.Subject
	}
	return line
}

// readStep parses a step of a proof of completeness, and checks what needs no other line.
func (v *verifier) readStep(c *receiptLine) error {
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
		var other receipt.Parsed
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
	flaw    error
	line    int64 // where the proof turned out false, or else its last line
}

func (p *proofCheck) isAbsent() bool { return p.checker == nil && p.flaw == nil }

func (p *proofCheck) add(c *receiptLine) {
	isFirst := !p.started
	p.started = true
	if p.flaw != nil {
		return
	}
	p.line = c.Line
	switch {
	case c.flaw != nil:
		p.flaw = c.flaw
	case p.checker != nil:
		p.flaw = p.checker.Add(&c.line)
	case isFirst && c.line.Step != nil && c.line.Claim != nil:
		p.checker, p.flaw = complete.NewChecker(*c.line.Claim)
	case c.line.Step != nil:
		p.flaw = errors.New("it does not start with its claim; give each proof a file of its own")
	}
}

// concludeProof judges the proof of completeness as a whole, once its receipts are judged, and ends the summary.
func (v *verifier) concludeProof(ctx context.Context, t *tally, p *proofCheck) (Summary, error) {
	if p.flaw == nil {
		p.flaw = p.checker.Finish()
	}
	if p.flaw == nil {
		p.flaw = v.vouchForProof(ctx, t, p.checker)
	}
	if p.flaw != nil {
		note := "the proof of completeness is false: " + p.flaw.Error()
		t.FalseProof = true
		err := t.add(Finding{Verdict: Corrupt, Kind: AboutVault, SourceFile: v.Name, Line: p.line, Note: note, identity: sha256.Sum256([]byte(note))})
		return t.conclude(), cmp.Or(err, ctx.Err())
	}
	claim := &p.checker.Claim
	t.Trail, t.Asked, t.Servers, t.Covered = string(claim.Trail), Span{claim.Since.UTC(), claim.Until.UTC()}, claim.Servers, spanOf(p.checker.Covered)
	t.Doubts = append(t.Doubts, p.checker.Gaps()...)
	t.mayBeEmpty = true
	summary := t.conclude()
	if summary.Result == Clean {
		summary.Proves = claim.Sentence(p.checker.Receipts)
	}
	return summary, ctx.Err()
}

// vouchForProof asks the registry for what a proof rests on. An error means that the proof is false.
func (v *verifier) vouchForProof(ctx context.Context, t *tally, c *complete.Checker) error {
	id, unpinned := c.Claim.Trail, v.view.Before.IsZero()
	var flaw error
	ask := func(checkpoint *trail.Checkpoint) audit.Registration {
		r := v.view.Checkpoint(ctx, id, checkpoint.Statement.Number, checkpoint, nil)
		switch {
		case r.State == audit.Contradicted:
			flaw = errors.New(r.Note)
		case r.State != audit.Confirmed:
			t.doubtf("The proof is not vouched for: %s.", r.Note)
		case r.Later:
			t.doubtf("The proof rests on checkpoint %d, which was registered after --trust-before. Export it with the same --trust-before.", r.Number)
		}
		return r
	}
	if c.Head == nil {
		return nil // the Checker reports that as a gap
	}
	head := ask(c.Head)
	t.Checkpoints, t.Disregarded, t.LastRegistered = 0, 0, time.Time{}
	if head.Vouches() {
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
			continue // the Checker reports that as a gap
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
	return flaw
}
