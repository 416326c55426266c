package audit

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"trailctl/commit"
	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// Times returns a function that looks up when a checkpoint of a trail was registered. It asks for each at most once.
func (v *RegistryView) Times(ctx context.Context, id trail.ID) vault.RegisteredAt {
	known := map[int]time.Time{}
	return func(number int) (time.Time, error) {
		if at, cached := v.Cache.at(number); cached {
			return at, nil
		}
		if _, asked := known[number]; !asked {
			docHash, _ := id.Locate(number)
			r := v.Ask(ctx, "a checkpoint", docHash, commit.Hash{})
			if r.State == Unanswered {
				return time.Time{}, errors.New(r.Note)
			}
			known[number] = r.Entry.RegisteredAt
		}
		return known[number], nil
	}
}

// lookUp asks for every checkpoint from some point to the head, and never samples.
// That point is the last one that the auditor trusts or, with no such time, the
// first that is needed. It vouches for the chain before it, if that is linked.
func (c *Chain) lookUp(ctx context.Context, v *vault.Vault, view *RegistryView, needed func(*vault.Run) bool, anchor int, linked bool) error {
	cache := view.Cache
	if cache != nil {
		if last, _ := v.Run(cache.last()); !linked || last == nil || last.Checkpoint.Root != cache.Root {
			cache = nil // the registry will say what is wrong
		}
	}
	c.cacheBelieved = cache != nil
	ask := func(runs []*Run) error {
		var lookups errgroup.Group
		lookups.SetLimit(LookupsInFlight)
		for _, r := range runs {
			if at, cached := cache.at(r.Run.Number); cached && !r.asked {
				r.confirm(view, at)
			} else if !r.asked {
				lookups.Go(func() error {
					r.Registration = view.Checkpoint(ctx, v.Settings.Trail, r.Run.Number, &r.Checkpoint, r.Fault)
					return ctx.Err()
				})
			}
			r.asked = true
		}
		return lookups.Wait()
	}
	if !linked {
		return ask(c.Runs)
	}
	from := max(0, len(c.Runs)-1)
	if first := slices.IndexFunc(c.Runs, func(r *Run) bool {
		return view.Before.IsZero() && needed(r.Run) || anchor > 0 && r.Run.Number >= anchor
	}); first >= 0 {
		from = first
	}
	// Go back, in growing steps, until a checkpoint vouches.
	for step := 1; ; step = min(2*step, LookupsInFlight) {
		if err := ask(c.Runs[from:]); err != nil || from == 0 {
			return err
		}
		if c.Runs[from].Vouches() {
			break
		}
		from = max(0, from-step)
	}
	// The checkpoints before it need no look-up, unless their time is needed and no manifest has it.
	recorded := map[int]time.Time{}
	for _, r := range c.Runs[:from+1] {
		for _, earlier := range r.Manifest.Registered {
			recorded[earlier.Checkpoint] = earlier.At
		}
	}
	var undated []*Run
	for _, r := range c.Runs[:from] {
		if at := recorded[r.Run.Number]; at.IsZero() && (needed(r.Run) || r.Order != nil) {
			undated = append(undated, r)
		} else {
			r.confirm(view, at)
		}
	}
	return ask(undated)
}

// confirm marks a checkpoint as registered on the word of a later one, or of the cache. Only its status is left to ask for.
func (r *Run) confirm(view *RegistryView, registeredAt time.Time) {
	docHash, _ := r.Checkpoint.Statement.Trail.Locate(r.Run.Number)
	known := Registration{
		Entry: lemma.Entry{DocHash: docHash, Root: r.Checkpoint.Root, RegisteredAt: registeredAt},
		URL:   registry.DocumentURL(view.Address, docHash), Later: view.isLater(registeredAt),
	}
	r.Registration = view.withCheckpoint(known, r.Run.Number, &r.Checkpoint, nil)
	var once sync.Once
	var status string
	r.status = func(ctx context.Context) string {
		once.Do(func() { status = view.Ask(ctx, "", docHash, r.Checkpoint.Root).Entry.Status })
		return status
	}
}

// WithStatus returns the run's Registration with the registry's status in it.
func (r *Run) WithStatus(ctx context.Context) *Registration {
	described := r.Registration
	if r.status != nil {
		described.Entry.Status = r.status(ctx)
	}
	return &described
}
