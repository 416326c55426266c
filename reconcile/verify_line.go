package reconcile

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/internal/lines"
	"trailctl/internal/trail"
	"trailctl/reconcile/internal/audit"
	"trailctl/reconcile/internal/complete"
	"trailctl/reconcile/internal/receipt"
	"trailctl/seal"
)

// A receiptLine is one line of a file of receipts, with the finding about it.
type receiptLine struct {
	Finding
	receipt    receipt.Parsed
	leaf       event.Hash // or, of a line with no proof, its docHash
	checkpoint *provenCheckpoint

	line complete.Line // as a proof of completeness takes it
	flaw error         // what is wrong with the line, if it is a step of such a proof
}

// A provenCheckpoint is a receipt's checkpoint, with what the registry makes of it.
type provenCheckpoint struct {
	trail.Checkpoint
	audit.Registration
	followsTrusted bool // it came after --trust-before, and the checkpoint before it did not
}

func (v *verifier) judgeBatch(ctx context.Context, batch []lines.Line) ([]receiptLine, error) {
	judged, opener := make([]receiptLine, len(batch)), seal.NewOpener(v.Keys...)
	var docs []commit.Document
	var rooted []*receiptLine
	for i, line := range batch {
		c := &judged[i]
		c.SourceFile, c.Line, c.Kind = v.Name, line.Number, AboutCall
		var err error
		if c.receipt, err = receipt.Parse(line.Text, opener); err != nil {
			return nil, c.fail(err)
		}
		if doc, ok := c.receipt.Document(); ok {
			docs = append(docs, doc)
			rooted = append(rooted, c)
		}
	}
	roots, err := commit.Roots(docs)
	if bad, ok := errors.AsType[*commit.DocumentError](err); ok {
		return nil, rooted[bad.Index].fail(fmt.Errorf("its record: %w", bad.Err))
	} else if err != nil {
		return nil, err
	}
	for i, c := range rooted {
		c.receipt.Recomputed, c.DocHash, c.RecomputedRoot = roots[i], c.receipt.DocHash.String(), roots[i].String()
	}
	var lookups errgroup.Group
	lookups.SetLimit(audit.LookupsInFlight)
	for i := range judged {
		switch c := &judged[i]; {
		case c.receipt.Step != nil:
			c.flaw = v.readStep(c)
		case c.receipt.Proof == nil:
			lookups.Go(func() error {
				v.judgeDocument(ctx, c)
				return ctx.Err()
			})
		default:
			if c.checkpoint, err = v.checkpointOf(ctx, c.receipt.Proof.Checkpoint); err != nil {
				return nil, errors.Join(c.fail(err), lookups.Wait())
			}
			v.judgeProof(c)
		}
	}
	return judged, lookups.Wait()
}

func (c *receiptLine) fail(err error) error {
	return fmt.Errorf("%s:%d: %w", c.SourceFile, c.Line, err)
}

// checkpointOf asks the registry once for each distinct checkpoint.
func (v *verifier) checkpointOf(ctx context.Context, text []byte) (*provenCheckpoint, error) {
	v.mu.Lock()
	prove := v.checkpoints[string(text)]
	if prove == nil {
		prove = sync.OnceValues(func() (*provenCheckpoint, error) { return v.prove(ctx, text) })
		v.checkpoints[string(text)] = prove
	}
	v.mu.Unlock()
	return prove()
}

func (v *verifier) prove(ctx context.Context, text []byte) (*provenCheckpoint, error) {
	checkpoint, fault, err := receipt.ParseCheckpoint(text)
	if err != nil {
		return nil, err
	}
	s := checkpoint.Statement
	c := &provenCheckpoint{Checkpoint: checkpoint, Registration: v.view.Checkpoint(ctx, s.Trail, s.Number, &checkpoint, fault)}
	if c.Later && s.Previous != nil {
		docHash, _ := s.Trail.Locate(s.Number - 1)
		before := v.view.Ask(ctx, "the checkpoint before", docHash, *s.Previous)
		c.followsTrusted = before.Vouches()
	}
	return c, ctx.Err()
}

const (
	badCiphertextNote = "the ciphertext does not give the receipt's docHash and cid"
	badEventsNote     = "the receipt's events are not the ones that its record binds"
)

// judgeProof judges a receipt that has a proof.
func (v *verifier) judgeProof(c *receiptLine) {
	checkpoint := c.checkpoint
	checked := c.receipt.Check(&checkpoint.Statement)
	c.setRegistration(&checkpoint.Registration)
	c.line = lineOf(&c.receipt, checked, &checkpoint.Checkpoint)
	c.Kind, c.Record, c.leaf = kindOf(checked.Kind), checked.Record, checked.Leaf
	if c.receipt.Randomness != nil {
		c.RegisteredRoot = c.receipt.RegisteredRoot().String()
	}
	c.Verdict, c.Note = (&facts{
		registration: &checkpoint.Registration, isOther: checked.Kind == event.Other, secondVersion: checked.Kind == event.SecondVersion,
		late: v.view.IsLate(&checkpoint.Registration, c.Record.Time), covered: checkpoint.followsTrusted && checkpoint.Earlier.Holds(c.Record.Time),
	}).verdict()
	switch {
	case c.Verdict == Corrupt:
	case checked.Fault == receipt.BadProof:
		c.Verdict, c.Note = Corrupt, "the proof does not lead from what the receipt shows to its checkpoint"
	case checked.Fault == receipt.BadCiphertext:
		c.Verdict, c.Note = Corrupt, badCiphertextNote
	case checked.Fault == receipt.BadRecord:
		c.modified("the receipt's record is not the one that was registered")
	case checked.Fault == receipt.BadEvents:
		c.modified(badEventsNote)
	case checked.Fault == receipt.Unbound && !c.Verdict.Tampering():
		c.Verdict, c.Note = Unverified, "the record is as registered, but the receipt also has members that nothing vouches for"
	case v.All || c.Verdict != Intact:
		c.Original = stringsOf(c.receipt.Events)
	}
}

// judgeDocument judges a line with no proof by the document's own entry.
func (v *verifier) judgeDocument(ctx context.Context, c *receiptLine) {
	r := &c.receipt
	own := v.view.Ask(ctx, "the document", r.DocHash, r.Recomputed)
	c.setRegistration(&own)
	c.Record, c.leaf = receipt.LenientRecord(r.Record), event.Hash(r.DocHash)
	if !own.Entry.RegisteredAt.IsZero() {
		c.RegisteredRoot = own.Entry.Root.String()
	}
	var ours event.Record
	unbound := commit.Unbound(r.Record)
	switch {
	case !r.HasOwnCiphertext():
		c.Verdict, c.Note = Corrupt, badCiphertextNote
	case own.Later:
		c.Verdict, c.Note = Uncovered, "registered after --trust-before"
	case own.State == audit.Contradicted:
		c.modified("the record and randomness do not give the registered root")
	case own.State != audit.Confirmed:
		c.Verdict, c.Note = Unverified, own.Note
	case r.Opened != nil && event.HashOf(r.Opened) != event.HashOf(r.Record) && len(unbound) > 0:
		c.modified("the record is not the one that was sealed")
	case r.Events != nil && (ours.UnmarshalJSON(r.Record) != nil || !r.EventsMatch(&ours)):
		c.modified(badEventsNote)
	case v.view.Trail != "" || len(v.view.Signers) > 0:
		c.Verdict, c.Note = Unverified, "it has its registered root, but no proof that ties it to a trail or a signer; use --trust-before instead"
	default:
		c.Verdict = Intact
	}
	if len(unbound) > 0 {
		c.addNote("commitDeep does not bind all of this record: " + strings.Join(unbound, "; "))
	}
}

func (c *receiptLine) modified(note string) {
	c.Verdict, c.Note = Modified, note
	if c.receipt.Opened != nil {
		c.Changes = diffEvents("$", c.receipt.Opened, c.receipt.Record)
	}
}
