package replica

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/register"
)

// This file removes from a replica what orders destroyed in its vault.

// maxWaiting is how many pruned runs wait for their locks to end before no further one is tried.
const maxWaiting = 256

var errNotRegistered = errors.New("it keeps what an order erased until that order is registered")

// expired returns the runs whose locks have ended, in order.
func (r *removals) expired() []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Retained)), func(n int) bool { return time.Now().Before(r.Retained[n]) })
}

func (r *removals) latest() (until time.Time) {
	for _, t := range r.Retained {
		until = later(until, t)
	}
	return until
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (r *removals) note(number int, retainedUntil time.Time) {
	r.Tried = max(r.Tried, number)
	if retainedUntil.IsZero() {
		delete(r.Retained, number)
		return
	}
	if r.Retained == nil {
		r.Retained = map[int]time.Time{}
	}
	r.Retained[number] = retainedUntil
}

// dueErasures returns the erase orders whose old objects should be tried now.
func (c *copier) dueErasures() []*vault.Run {
	expired := c.Erasures.expired()
	return slices.DeleteFunc(c.vault.Orders(trail.Erase), func(order *vault.Run) bool {
		return order.Number <= c.Erasures.Tried && !slices.Contains(expired, order.Number)
	})
}

// pruned returns the last run whose entries the replica may lose. With no prune order that is none, whatever the vault says.
func (c *copier) pruned() int {
	if len(c.vault.Orders(trail.Prune)) == 0 {
		return 0
	}
	return min(c.vault.Pruned, c.Copied.Number)
}

// nextPruned returns a pruned run whose objects were not tried yet, or 0.
func (c *copier) nextPruned() int {
	if p := &c.Prunings; p.Tried < c.pruned() && len(p.Retained) < maxWaiting {
		return p.Tried + 1
	}
	return 0
}

func (c *copier) owesRemovals() bool {
	return len(c.dueErasures()) > 0 || c.Marked < c.pruned() || c.nextPruned() > 0 || len(c.Prunings.expired()) > 0
}

func (c *copier) removeDestroyed(ctx context.Context) error {
	if err := c.markPruned(ctx); err != nil {
		return err
	}
	if err := c.removeErased(ctx); err != nil {
		return err
	}
	for _, number := range c.Prunings.expired() {
		if err := c.removePruned(ctx, number); err != nil {
			return err
		}
	}
	for c.nextPruned() > 0 {
		if err := c.removePruned(ctx, c.nextPruned()); err != nil {
			return err
		}
	}
	return nil
}

// markPruned comes before any removal, or a reader with no registry would take the entries for lost.
func (c *copier) markPruned(ctx context.Context) error {
	before, through := c.Marked, c.pruned()
	if through <= before {
		return nil
	}
	if err := c.bucket.put(ctx, c.keys.pruned(through), nil, 0); err != nil {
		return outage{err}
	}
	c.Marked = through
	_, err := c.removeAll(ctx, c.keys.pruned(before))
	return err
}

func (c *copier) removePruned(ctx context.Context, number int) error {
	until, err := c.removeAll(ctx, c.keys.entries(number))
	if err == nil {
		c.Prunings.note(number, until)
	}
	return err
}

// removeErased waits until an order is registered. A restore can leave it out till then, and would need the old objects.
func (c *copier) removeErased(ctx context.Context) error {
	for _, order := range c.dueErasures() {
		owed, err := register.Uploader{Folder: c.vault}.Owed()
		if err != nil || order.Number > c.Copied.Number {
			return err
		} else if order.Number > owed.Registered {
			return outage{errNotRegistered}
		}
		prefixes, err := c.replacedBy(order)
		if err != nil {
			return order.Damaged(err)
		}
		until, err := c.removeAll(ctx, prefixes...)
		if err != nil {
			return err
		}
		c.Erasures.note(order.Number, until)
	}
	return nil
}

// replacedBy returns the starts of the keys that hold what an order erased.
func (c *copier) replacedBy(order *vault.Run) (prefixes []string, err error) {
	err = vault.EachTarget(order, func(erasure trail.Erasure) error {
		if erasure.Run <= c.pruned() {
			prefixes = append(prefixes, c.keys.entries(erasure.Run))
			return nil
		}
		b, err := c.vault.BlockAt(erasure)
		if err != nil {
			return err
		}
		// Only the forms from before this order go. The one that it made stays until a later order is registered.
		erasures, err := b.Erasures()
		place := slices.IndexFunc(erasures, func(e trail.Erasure) bool { return slices.Equal(e.Entries, erasure.Entries) })
		for form := range place + 1 {
			prefixes = append(prefixes, c.keys.rows(b, form))
		}
		for _, replacement := range erasure.Packs {
			forms, _ := b.PackForms(replacement.Number) // Erasures has given its error
			for _, form := range forms[:max(0, slices.Index(forms, replacement))] {
				prefixes = append(prefixes, c.keys.pack(b, form.SHA256))
			}
		}
		return err
	})
	return slices.Compact(prefixes), err
}

// removeAll removes every version under some prefixes, and says until when any is locked.
func (c *copier) removeAll(ctx context.Context, prefixes ...string) (retainedUntil time.Time, err error) {
	for _, prefix := range prefixes {
		var versions []version // a listing must not change while it is paged through
		for v, err := range c.bucket.list(ctx, prefix) {
			if err != nil {
				return retainedUntil, outage{err}
			}
			versions = append(versions, v)
		}
		for _, v := range versions {
			until, err := c.bucket.remove(ctx, v)
			if err != nil {
				return retainedUntil, outage{fmt.Errorf("%s could not be removed: %w", v.key, err)}
			}
			retainedUntil = later(retainedUntil, until)
		}
	}
	return retainedUntil, nil
}
