package reconcile

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/complete"
	"trailctl/reconcile/internal/receipt"
)

// A proofWriter writes a proof of completeness. It runs each line through a
// Checker, so that it can report the gaps that Verify would find.
type proofWriter struct {
	*exporter
	claim   complete.Claim
	plan    []planItem
	closing int // what Checker.Closing will be

	checker *complete.Checker
	flaw    error
	w       io.Writer
}

// A planItem is one item of a proof: a run, a ready step, or a block whose entries are to be shown.
type planItem struct {
	run   *vault.Run
	leap  int // with run: the first of the earlier runs that the proof skips, or 0
	step  *complete.Step
	block *vault.Block
}

// A proofBatch is the part of a proof for one pack, both as text and as the Checker takes it.
type proofBatch struct {
	*exportBatch
	lines []complete.Line
}

func (x *exporter) writeProof(ctx context.Context, w io.Writer, result *Exported) error {
	p := &proofWriter{exporter: x, w: w}
	err := p.stateClaim(ctx)
	if err == nil {
		p.checker, err = complete.NewChecker(p.claim)
	}
	if err != nil {
		return err
	}
	x.shown |= p.claim.Fields()
	if err := p.planRuns(); err != nil {
		return err
	}
	if err := p.write(&complete.Step{Claim: &p.claim}); err != nil {
		return err
	}
	if err := p.writePseudonyms(ctx); err != nil {
		return err
	}
	if err := p.writePlan(ctx, result); err != nil {
		return err
	}
	if p.flaw = cmp.Or(p.flaw, p.checker.Finish()); p.flaw != nil {
		x.report("the vault gives no proof that holds: " + p.flaw.Error())
	}
	x.account.Doubts = append(x.account.Doubts, p.checker.Gaps()...)
	if len(x.account.Doubts)+len(x.damage) == 0 {
		result.Proves = p.claim.Sentence(result.Receipts)
	}
	return nil
}

func (p *proofWriter) stateClaim(ctx context.Context) (err error) {
	ceiling := func(t time.Time) event.Time { return event.TimeOf(t.Add(time.Millisecond - 1)) }
	p.claim = complete.Claim{
		Trail: p.vault.Settings.Trail, Through: p.vault.Last(), Since: ceiling(p.Scope.Since), Until: ceiling(p.Scope.Until),
		Servers: p.Scope.Servers, Tools: p.Tools, Actors: p.Actors, Outcomes: p.Outcomes,
	}
	for _, actor := range p.Actors {
		p.claim.Subjects = append(p.claim.Subjects, p.vault.Subject(actor))
	}
	if !p.Trust.Before.IsZero() {
		p.claim.Through, err = p.view.Times(ctx, p.claim.Trail).LastBefore(p.Trust.Before, p.claim.Through)
	}
	if err == nil && p.claim.Through == 0 {
		err = errors.New("no checkpoint can vouch for a proof: the trail has none, or none from before --trust-before")
	}
	return err
}

// planRuns plans the proof from the newest checkpoint back. It skips earlier runs
// only on the word of a checkpoint that Verify will trust.
func (p *proofWriter) planRuns() error {
	settled := p.Scope.Since.Add(-cmp.Or(p.Trust.MaxLag, DefaultMaxLag)) // what was made by then was registered before the period
	withhold := func(reason complete.Reason) {
		p.plan = append(p.plan, planItem{step: &complete.Step{Withheld: reason}})
	}
	if p.Trust.Before.IsZero() { // in one pass, and not a run at a time
		if err := p.vault.Load(func(t *trail.Totals) bool { return t.Past.IsZero() || t.Past.To.UTC().After(settled) }); err != nil {
			return err
		}
	}
	for number := p.claim.Through; number > 0; number-- {
		run, err := p.vault.Run(number)
		switch {
		case err != nil:
			return err
		case run == nil || run.Fault != nil:
			p.report(fmt.Sprintf("checkpoint %d is lost or damaged", number))
			withhold(complete.Damaged)
			return nil
		case !run.Checkpoint.Statement.HasOutline():
			withhold(complete.Format1)
			return nil
		}
		step := planItem{run: run}
		trusted := !p.Trust.Before.IsZero() || run.Manifest.CreatedAt.Before(settled)
		for _, leap := range run.Manifest.Outline().Earlier {
			// Format 1 can only be leapt over, so that is tried even if a check may doubt it.
			overFormat1 := leap.First == 1 && run.Manifest.Format1 != nil
			if !p.claim.Meets(leap.Times) && (trusted || overFormat1) {
				step.leap, number = leap.First, leap.First
			}
		}
		if past := run.Manifest.Past; !past.IsZero() && past.To.Millis >= p.claim.Until.Millis-1 {
			p.closing = run.Number
		}
		p.plan = append(p.plan, step)
		if err := p.planSegments(run, withhold); err != nil {
			return err
		}
	}
	return nil
}

func (p *proofWriter) planSegments(run *vault.Run, withhold func(complete.Reason)) error {
	for _, kind := range [...]event.Kind{event.Call, event.SecondVersion} {
		list := *run.Manifest.Segments(kind)
		for i := range list {
			if !p.claim.Meets(list[i].Stretch().Times) {
				continue
			} else if run.IsPruned() {
				withhold(complete.Pruned)
				continue
			}
			blocks, err := (&vault.Segment{Segment: &list[i], Run: run, Kind: kind, Number: i}).Blocks()
			if err != nil {
				withhold(complete.Damaged)
				if p.reportIfDamage(err) != nil {
					return err
				}
				continue
			}
			outline := new(complete.Step)
			p.plan = append(p.plan, planItem{step: outline})
			for _, b := range blocks {
				outline.Blocks = append(outline.Blocks, b.Stretch())
				if p.claim.Meets(b.Stretch().Times) {
					p.plan = append(p.plan, planItem{block: b})
				}
			}
		}
	}
	return nil
}

func (p *proofWriter) write(step *complete.Step) error {
	out := p.newBatch()
	if err := addStep(out, step); err != nil {
		return err
	}
	_, err := p.w.Write(out.Text)
	return err
}

func addStep(to *exportBatch, step *complete.Step) error {
	line, err := step.Line()
	if err != nil {
		return err
	}
	return to.Add(line)
}

func (p *proofWriter) check(line complete.Line) {
	if p.flaw == nil {
		p.flaw = p.checker.Add(&line)
	}
}

func (p *proofWriter) writePlan(ctx context.Context, result *Exported) error {
	var blocks []*vault.Block
	for _, next := range p.plan {
		if next.block != nil {
			blocks = append(blocks, next.block)
		}
	}
	p.plan = append(p.plan, planItem{step: &complete.Step{End: p.claim.Hash()}})
	toNextBlock := func() error {
		for len(p.plan) > 0 {
			next := p.plan[0]
			p.plan = p.plan[1:]
			if next.block != nil {
				break
			}
			line := complete.Line{Step: next.step}
			if run := next.run; run != nil {
				text, err := json.Marshal(run.Checkpoint)
				if err != nil {
					return err
				}
				line.Step, line.Checkpoint = &complete.Step{Run: &complete.Run{Checkpoint: text, Outline: run.Manifest.Outline(), Leap: next.leap}}, &run.Checkpoint
			}
			p.check(line)
			if err := p.write(line.Step); err != nil {
				return err
			}
		}
		return nil
	}
	err := scanBlocks(ctx, p.query, blocks, p.proveRows, func(r *blockReader, o proofBatch) error {
		if r.first == 0 {
			if err := toNextBlock(); err != nil {
				return err
			}
		}
		for _, line := range o.lines {
			p.check(line)
		}
		return o.write(p.w, result)
	})
	if err != nil {
		return err
	}
	return toNextBlock()
}

// proveRows gives each call that fits its receipt. Of any other it shows one field, which excludes it.
func (p *proofWriter) proveRows(r *blockReader) (o proofBatch, err error) {
	o.exportBatch = p.newBatch()
	checkpoint := &r.block.Run().Checkpoint
	for at, e := range r.rows() {
		line := complete.Line{Step: new(complete.Step), Checkpoint: checkpoint}
		switch {
		case e == nil && at.row > 0: // a damaged block is withheld once, at its first row
			return o, nil
		case e == nil:
			line.Withheld = complete.Damaged
		case e.Erased:
			line.Erased = e.Leaf
		default:
			line.Entry, line.Subject = receipt.Checked{Kind: e.Kind, Record: e.Record, Leaf: e.Leaf, Shown: p.shown}, e.Subject
			if field, excluded := p.claim.Excludes(&e.Record, e.Subject, p.shown); excluded {
				other := receipt.Of(e, &checkpoint.Statement, 1<<field)
				line.Other, err = json.Marshal(&other)
			} else {
				line.Step, err = nil, p.addReceipt(o.exportBatch, r, at)
			}
		}
		if err == nil && line.Step != nil {
			err = addStep(o.exportBatch, line.Step)
		}
		if err != nil {
			return o, err
		}
		o.lines = append(o.lines, line)
	}
	return o, nil
}
