package reconcile

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"slices"

	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/reconcile/internal/complete"
	"trailctl/reconcile/internal/receipt"
)

var errAllFound = errors.New("every pseudonym is found")

// writePseudonyms proves each actor's pseudonym by one leaf that shows both. It looks
// in the period's blocks first, and then in every run that Verify will trust.
func (p *proofWriter) writePseudonyms(ctx context.Context) error {
	last := p.claim.Through
	if p.Trust.Before.IsZero() {
		last = cmp.Or(p.closing, last)
	}
	found := map[string]complete.Line{}
	var near []*vault.Block
	for _, next := range slices.Backward(p.plan) {
		if next.block != nil && next.block.Run().Number <= last {
			near = append(near, next.block)
		}
	}
	err := p.findPseudonyms(ctx, near, found)
	for first := 1; err == nil && first <= last; first += runsAtOnce {
		var blocks []*vault.Block
		if blocks, err = p.callBlocks(first, min(last, first+runsAtOnce-1)); err == nil {
			err = p.findPseudonyms(ctx, blocks, found)
		}
	}
	if err != nil && !errors.Is(err, errAllFound) {
		return err
	}
	for _, actor := range p.Actors {
		line, proved := found[actor]
		if !proved {
			line.Step = &complete.Step{Withheld: complete.NoLeaf}
		}
		p.check(line)
		if err := p.write(line.Step); err != nil {
			return err
		}
	}
	return nil
}

const runsAtOnce = 4096

func (p *proofWriter) callBlocks(first, last int) (all []*vault.Block, err error) {
	err = p.vault.Load(func(t *trail.Totals) bool {
		return t.First <= last && t.Last >= max(first, p.vault.Pruned+1) && t.Entries[event.Call] > 0
	})
	for _, run := range p.vault.Runs() {
		for _, segment := range run.Segments() {
			if first <= run.Number && run.Number <= last && segment.Kind == event.Call && !run.Checkpoint.Statement.IsFormat1() {
				blocks, damage := segment.Blocks()
				all = append(all, blocks...)
				err = cmp.Or(err, p.reportIfDamage(damage))
			}
		}
	}
	return all, err
}

// findPseudonyms adds to found, and returns errAllFound once no actor is left.
func (p *proofWriter) findPseudonyms(ctx context.Context, blocks []*vault.Block, found map[string]complete.Line) error {
	const shown = receipt.Fields(1<<trail.FieldActor | 1<<trail.FieldSubject)
	finished := func() error {
		if slices.ContainsFunc(p.Actors, func(actor string) bool { return found[actor].Step == nil }) {
			return nil
		}
		return errAllFound
	}
	if err := finished(); err != nil {
		return err
	}
	return scanBlocks(ctx, p.query, blocks, func(r *blockReader) (map[string]complete.Line, error) {
		lines := map[string]complete.Line{}
		for at, e := range r.rows() {
			if e == nil || !slices.Contains(p.Actors, e.Record.Actor) || lines[e.Record.Actor].Step != nil {
				continue
			}
			prover, err := receipt.NewProver(r.block, r.open(r.block).entries)
			if err != nil {
				return nil, err
			}
			text, err := json.Marshal(new(prover.Receipt(at.row, e, shown)))
			if err != nil {
				return nil, err
			}
			lines[e.Record.Actor] = complete.Line{
				Step: &complete.Step{Pseudonym: text}, Checkpoint: &r.block.Run().Checkpoint, Entry: receipt.Checked{Record: e.Record, Shown: shown}, Subject: e.Subject,
			}
		}
		return lines, nil
	}, func(_ *blockReader, lines map[string]complete.Line) error {
		for actor, line := range lines {
			if found[actor].Step == nil {
				found[actor] = line
			}
		}
		return finished()
	})
}
