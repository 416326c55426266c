package replica

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"trailctl/internal/parallel"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// A Result says what Copy did, and what is still owed.
type Result struct {
	Address string `json:"address"` // empty if the vault has no replica
	Copied  int    `json:"copied_runs"`
	Pending int    `json:"pending_runs"`
	Reason  string `json:"reason,omitempty"` // why some copying or removing is left undone

	// RetainedUntil is set while a lock keeps what an erase order destroyed. A later Copy removes it.
	RetainedUntil time.Time `json:"retained_until,omitzero"`
}

// An outage is a failure to reach or change the replica, which a later Copy may not have.
type outage struct{ error }

const (
	batchRuns    = 256 // that are in memory at once
	saveInterval = time.Second
)

// A copier is one call of Copy.
type copier struct {
	progress
	vault  *vault.Folder
	bucket bucket
	keys   layout
	copied int
	saved  time.Time
}

// Copy sends a vault's replica the runs that it lacks, and removes from it what orders destroyed. It can be
// stopped and repeated at any moment, and waits for another Copy of the same vault. With nothing owed it asks nobody.
// An outage or the end of ctx is no error: the Result has it as its Reason.
func Copy(ctx context.Context, v *vault.Folder) (result Result, err error) {
	c := &copier{vault: v}
	if c.progress, err = readProgress(v); err != nil || c.Replica.Address == "" {
		return result, err
	}
	if c.Copied.Number < v.Last() || c.owesRemovals() {
		err = c.work(ctx)
	}
	result = Result{Address: c.Replica.Address, Copied: c.copied, Pending: v.Last() - c.Copied.Number, RetainedUntil: c.Erasures.latest()}
	if err != nil && ctx.Err() != nil {
		result.Reason, err = fmt.Sprintf("the copy to %s was stopped: %v", result.Address, ctx.Err()), nil
	} else if _, is := errors.AsType[outage](err); is {
		result.Reason, err = fmt.Sprintf("the replica %s is not up to date: %v", result.Address, err), nil
	}
	return result, err
}

func (c *copier) work(ctx context.Context) error {
	v := c.vault
	unlock, err := v.LockReplica(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	for {
		latest, err := readProgress(v)
		if err != nil {
			return err
		}
		c.progress, c.keys, c.saved = latest, layoutOf(latest.Replica.Address, v.Settings.Trail), time.Now()
		last, pruned := v.Last(), v.Pruned
		err = c.catchUp(ctx)
		err = cmp.Or(c.save(), err)
		// What looks like damage may be an order that another process carried out meanwhile.
		// So try again if the vault has changed.
		if !errors.Is(err, vault.ErrDamaged) || v.Forget() != nil || v.Last() == last && v.Pruned == pruned {
			return err
		}
	}
}

func (c *copier) save() error {
	c.saved = time.Now()
	return vault.WriteState(c.vault, stateFile, c.progress)
}

func (c *copier) catchUp(ctx context.Context) error {
	v := c.vault
	if err := cmp.Or(v.CheckChain(), v.Sync()); err != nil {
		return err
	}
	if faults := v.CheckErasures(); len(faults) > 0 {
		return v.Head().Damaged(faults[0])
	}
	if err := c.connect(ctx); err != nil {
		return outage{err}
	}
	for c.Copied.Number < v.Last() {
		if err := c.copyRuns(ctx, c.Copied.Number+1, min((c.Copied.Number/batchRuns+1)*batchRuns, v.Last())); err != nil {
			return err
		}
		if c.Copied.Number%batchRuns == 0 {
			if err := v.Forget(); err != nil {
				return err
			}
		}
	}
	return c.removeDestroyed(ctx)
}

// connect starts from the first run again if the replica was emptied or replaced.
func (c *copier) connect(ctx context.Context) (err error) {
	if c.bucket, err = openBucket(c.Replica.Address); err != nil {
		return err
	}
	if c.Replica.LockSeconds > 0 { // some servers take a lock that they do not keep
		if err := c.bucket.checkLock(ctx); err != nil {
			return err
		}
	}
	if c.Copied.Number > 0 {
		for _, err := range c.bucket.list(ctx, c.keys.run(c.Copied.Number, c.Copied.Root)) {
			return err // nil if the last run that was copied is still there
		}
		c.progress = progress{Replica: c.Replica}
	}
	return nil
}

func (c *copier) put(ctx context.Context, key string, data []byte) error {
	if err := c.bucket.put(ctx, key, data, time.Duration(c.Replica.LockSeconds)*time.Second); err != nil {
		return outage{err}
	}
	return nil
}

// A step sends one block of a run or, if block is nil, the run's own object.
type step struct {
	run   *vault.Run
	block *vault.Block
	place int // of the block among the run's, from 1
}

// copyRuns sends blocks side by side, and each run's object once all before it are sent.
// So a run that shows in the replica is whole.
func (c *copier) copyRuns(ctx context.Context, first, last int) error {
	v := c.vault
	if err := cmp.Or(v.Load(func(t *trail.Totals) bool { return t.First <= last && first <= t.Last }), v.CheckChain()); err != nil {
		return err
	}
	var steps []step
	for _, run := range v.Runs() {
		if run.Number < first || run.Number > last {
			continue
		}
		blocks, err := c.blocksOf(run)
		if err != nil {
			return run.Damaged(err)
		}
		for i, b := range blocks {
			if sent := c.Next == markOf(run) && i < c.Objects; !sent {
				steps = append(steps, step{run, b, i + 1})
			}
		}
		steps = append(steps, step{run: run})
	}
	size := func(s step) int64 { return cmp.Or(s.block, &vault.Block{}).LargestPack() }
	return parallel.Map(ctx, parallel.Each(steps, size),
		func(ctx context.Context, s step) (done struct{}, err error) {
			if s.block != nil {
				err = c.putBlock(ctx, s.block, s.run.Order != nil)
			}
			return done, err
		},
		func(s step, _ struct{}) error { return c.finish(ctx, s) })
}

// blocksOf returns a run's own blocks, or those that it changes if it is an erase order.
func (c *copier) blocksOf(run *vault.Run) (blocks []*vault.Block, err error) {
	if run.Order != nil && run.Order.Terms.Kind == trail.Erase {
		err = vault.EachTarget(run, func(erasure trail.Erasure) error {
			if erasure.Run <= c.vault.Pruned {
				return nil
			}
			b, err := c.vault.BlockAt(erasure)
			blocks = append(blocks, b)
			return err
		})
	}
	for _, segment := range run.Segments() {
		own, readErr := segment.Blocks()
		blocks, err = append(blocks, own...), cmp.Or(err, readErr)
	}
	return blocks, err
}

// putBlock sends a block as the erase orders leave it. It checks all that it sends.
// With onlyChanges it skips the packs that no order replaced.
func (c *copier) putBlock(ctx context.Context, b *vault.Block, onlyChanges bool) error {
	for number := range b.Packs {
		forms, err := b.PackForms(number)
		if err == nil && onlyChanges && len(forms) == 1 {
			continue
		}
		sealed, form, err := b.SealedPack(number)
		if err != nil {
			return b.Run().Damaged(err)
		} else if form != forms[len(forms)-1] {
			return outage{errors.New("an erase order is not yet carried out in the vault; the next backfill does that")}
		}
		if err := c.put(ctx, c.keys.pack(b, form.SHA256), sealed); err != nil {
			return err
		}
	}
	entries, err := b.ReadSealed()
	erasures, orderErr := b.Erasures()
	if err := cmp.Or(err, orderErr); err != nil {
		return b.Run().Damaged(err)
	}
	var rows bytes.Buffer
	if err := b.EncodeRows(&rows, entries); err != nil {
		return err
	}
	return c.put(ctx, c.keys.rows(b, len(erasures)), rows.Bytes())
}

// finish is called for each step in order. It sends a run's own object, and notes the progress.
func (c *copier) finish(ctx context.Context, s step) error {
	switch {
	case s.block == nil:
		if err := c.putRun(ctx, s.run); err != nil {
			return err
		}
		c.Copied, c.Next, c.Objects = markOf(s.run), mark{}, 0
		c.copied++
	case s.run.Order == nil: // an order's blocks are not counted, as pruning changes which they are
		c.Next, c.Objects = markOf(s.run), s.place
	}
	if time.Since(c.saved) < saveInterval {
		return nil
	}
	return c.save()
}

func (c *copier) putRun(ctx context.Context, run *vault.Run) error {
	if order := run.Order; order != nil {
		targets, err := readFile(run, vault.TargetsFile, targetsLimit(order))
		if err == nil && sha256.Sum256(targets) != order.Terms.Targets {
			err = errOtherContent
		}
		if err != nil {
			return run.Damaged(fmt.Errorf("the targets of the order in checkpoint %d: %w", run.Number, err))
		}
		if err := c.put(ctx, c.keys.targets(order), targets); err != nil {
			return err
		}
	}
	object, err := encodeRun(c.vault.SettingsText(), run)
	if err != nil {
		return run.Damaged(err)
	}
	return c.put(ctx, c.keys.run(run.Number, run.Checkpoint.Root), object)
}
