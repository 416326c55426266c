package audit

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/vault"
)

// A Run is a run of the vault, with what the registry makes of its checkpoint.
type Run struct {
	*vault.Run
	Registration

	// Covers is the span that the run vouches for. A time after its registration is not in it.
	Covers event.Span

	asked  bool
	status func(context.Context) string
}

// A Damage is a fault of the vault that is no one entry's.
type Damage struct {
	*Registration // of the checkpoint that shows it, or empty
	Note          string
}

// A Chain is a vault's checkpoints, as the registry has them.
type Chain struct {
	Runs   []*Run
	Damage []Damage

	// Lost says that runs are gone from the vault or cannot be believed, so it may lack entries of any time.
	Lost bool

	Unfinished string        // a folder with no checkpoint
	Beyond     *Registration // of the checkpoint after the vault's last, unless the registry has none
	Grew       bool          // a backfill added that one during the check
}

// CheckChain checks the checkpoints against the registry and against each other.
// Needed says which runs have entries that will be judged.
func CheckChain(ctx context.Context, v *vault.Vault, view *RegistryView, needed func(*vault.Run) bool) (*Chain, error) {
	c := &Chain{}
	for _, r := range v.Runs {
		c.Runs = append(c.Runs, &Run{Run: r})
	}
	breaks := v.Breaks()
	if err := c.lookUp(ctx, v, view, needed, len(breaks) == 0); err != nil {
		return nil, err
	}
	if id := v.Settings.Trail; view.Trail != "" && id != view.Trail {
		c.Damage, c.Lost = []Damage{{&Registration{}, view.otherTrail(id)}}, true
		return c, nil
	}
	for _, r := range c.Runs {
		r.cover()
		strangers, err := r.Strangers()
		switch {
		case r.State == Contradicted:
			c.Damage, c.Lost = append(c.Damage, Damage{&r.Registration, r.Note}), c.Lost || !r.Later
		case err != nil:
			return nil, err
		case len(strangers) > 0:
			c.Damage = append(c.Damage, Damage{&r.Registration, strangers[0] + " was added to the run: its checkpoint does not vouch for it"})
		}
	}
	for _, link := range breaks {
		c.Damage, c.Lost = append(c.Damage, Damage{&Registration{}, link.Err.Error()}), c.Lost || link.Lost
	}
	unfinished, err := v.Unfinished()
	if len(unfinished) > 0 {
		c.Unfinished = unfinished[0]
	}
	return c, cmp.Or(err, c.lookBeyond(ctx, v, view))
}

// lookUp asks for every checkpoint from some point to the head, and never samples.
// That point is the last one that the auditor trusts or, with no such time, the
// first that is needed. It vouches for the chain before it, if that is linked.
func (c *Chain) lookUp(ctx context.Context, v *vault.Vault, view *RegistryView, needed func(*vault.Run) bool, linked bool) error {
	ask := func(runs []*Run) error {
		var lookups errgroup.Group
		lookups.SetLimit(LookupsInFlight)
		for _, r := range runs {
			if !r.asked {
				lookups.Go(func() error {
					r.Registration, r.asked = view.Checkpoint(ctx, v.Settings.Trail, r.Run.Number, &r.Checkpoint, r.Fault), true
					return ctx.Err()
				})
			}
		}
		return lookups.Wait()
	}
	if !linked || slices.ContainsFunc(c.Runs, func(r *Run) bool { return r.Fault != nil }) {
		return ask(c.Runs)
	}
	from := max(0, len(c.Runs)-1)
	if first := slices.IndexFunc(v.Runs, needed); first >= 0 && view.Before.IsZero() {
		from = first
	}
	for step := 1; ; from, step = max(0, from-step), min(2*step, LookupsInFlight) {
		if err := ask(c.Runs[from:]); err != nil || from == 0 {
			return err
		}
		if c.Runs[from].Vouches() {
			break
		}
	}
	recorded := map[int]time.Time{}
	for _, r := range c.Runs[:from+1] {
		for _, earlier := range r.Manifest.Registered {
			recorded[earlier.Checkpoint] = earlier.At
		}
	}
	var undated []*Run
	for _, r := range c.Runs[:from] {
		if at := recorded[r.Run.Number]; at.IsZero() && needed(r.Run) {
			undated = append(undated, r)
		} else {
			r.follow(view, at)
		}
	}
	return ask(undated)
}

// follow confirms a checkpoint by a later one. Only its status is left to ask for.
func (r *Run) follow(view *RegistryView, registeredAt time.Time) {
	docHash, _ := r.Checkpoint.Statement.Trail.Locate(r.Run.Number)
	known := Registration{Entry: lemma.Entry{DocHash: docHash, Root: r.Checkpoint.Root, RegisteredAt: registeredAt}, URL: registry.DocumentURL(view.Address, docHash)}
	r.Registration = view.weigh(known, r.Run.Number, &r.Checkpoint, nil)
	var once sync.Once
	var status string
	r.status = func(ctx context.Context) string {
		once.Do(func() { status = view.Ask(ctx, "", docHash, r.Checkpoint.Root).Entry.Status })
		return status
	}
}

// Described returns the run's Registration with the registry's status in it.
func (r *Run) Described(ctx context.Context) *Registration {
	described := r.Registration
	if r.status != nil {
		described.Entry.Status = r.status(ctx)
	}
	return &described
}

// cover starts Covers from what the manifest says. Cover completes it if the manifest's span ends too late.
func (r *Run) cover() {
	r.Cover(r.Manifest.Past)
	if r.Covers == r.Manifest.Past {
		return
	}
	for _, segment := range r.Segments() {
		r.Cover(segment.Span)
	}
}

// Cover widens Covers by those ends of a span of the run's events that came before its registration.
func (r *Run) Cover(span event.Span) {
	for _, t := range [...]event.Time{span.From, span.To} {
		if r.Vouches() && r.Manifest.Past.Holds(t) && Precedes(t, r.registeredOrMade()) {
			r.Covers.Add(t)
		}
	}
}

func (r *Run) registeredOrMade() time.Time { return cmp.Or(r.Entry.RegisteredAt, r.Manifest.CreatedAt) }

// lookBeyond asks for the checkpoint after the vault's last.
func (c *Chain) lookBeyond(ctx context.Context, v *vault.Vault, view *RegistryView) error {
	next := v.Last() + 1
	docHash, _ := v.Settings.Trail.Locate(next)
	r := view.Ask(ctx, "a later checkpoint", docHash, commit.Hash{})
	if r.Number = next; r.State == Unregistered {
		return nil
	}
	if c.Beyond = &r; r.State == Unanswered {
		return ctx.Err()
	}
	if err := v.Refresh(); err != nil {
		return err
	}
	c.Grew = slices.ContainsFunc(v.Runs, func(run *vault.Run) bool {
		return run.Number == next && run.Fault == nil && run.Checkpoint.Root == r.Entry.Root
	})
	if !c.Grew && !r.Later {
		c.Lost = true
		c.Damage = append(c.Damage, Damage{&r, "the registry has a later checkpoint than the vault's last: the vault was rolled back, or is an old copy"})
	}
	return nil
}
