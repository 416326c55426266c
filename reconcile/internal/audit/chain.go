package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"trailctl/commit"
	"trailctl/internal/event"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// A Run is a run of the vault, with what the registry makes of its checkpoint.
type Run struct {
	*vault.Run
	Registration

	// Covers is the span that the run vouches for. A time after its registration is not in it.
	Covers event.Span

	summarised event.Span // of the summarised runs after it, which were read in the same way

	asked  bool                         // the registry or the cache was asked about it
	status func(context.Context) string // asks for the registry's status; nil if Entry has it
}

// A Damage is a fault of the vault that is no one entry's.
type Damage struct {
	*Registration // of the checkpoint that shows it, or empty
	Note          string
}

// A Chain is a vault's checkpoints, as the registry has them.
type Chain struct {
	Runs   []*Run // those that were read
	Damage []Damage
	Orders []Order

	// Summarised counts the other runs. A trusted checkpoint says that they have nothing that is needed.
	Summarised int

	// Pruned is the latest time of the runs that are rightly gone.
	Pruned event.Time

	// Lost says that runs are gone from the vault or cannot be believed, so it may lack entries of any time.
	Lost bool

	Unfinished string        // a folder with no checkpoint
	Beyond     *Registration // of the checkpoint after the vault's last, unless the registry has none
	Grew       bool          // a backfill added that one during the check
	Lags       bool          // that one is so new that it may be on its way to this replica

	cacheBelieved bool // the vault's chain leads to the cache's last root
}

// A Need says which entries will be judged.
type Need struct {
	Since time.Time // if it is set, none is earlier
	Has   func(*trail.Extent) bool
}

// Segment reports whether a segment is needed. A second version can be dated anywhere.
func (n Need) Segment(s *vault.Segment) bool {
	return s.Kind == event.SecondVersion || n.Has(&s.Extent)
}

// Block reports whether a block of a needed segment is needed.
func (n Need) Block(b *vault.Block) bool {
	return b.Segment.Kind == event.SecondVersion || n.Has(&b.Extent)
}

func (n Need) run(r *vault.Run) bool { return slices.ContainsFunc(r.Segments(), n.Segment) }

// CheckChain reads the runs that are needed, and checks their checkpoints against the registry and against each other.
func CheckChain(ctx context.Context, v *vault.Vault, view *RegistryView, need Need) (*Chain, error) {
	c := &Chain{}
	if cache := view.Cache; cache != nil && cache.Trail == "" {
		cache.Registry, cache.Trail = view.Address, v.Settings.Trail
	} else if cache != nil && (cache.Registry != view.Address || cache.Trail != cmp.Or(view.Trail, v.Settings.Trail)) {
		return nil, fmt.Errorf("--cache: %s is of trail %s at %s; name another file", cache.path, cache.Trail, cache.Registry)
	}
	anchor, err := c.load(ctx, v, view, need)
	if err != nil {
		return nil, err
	}
	breaks := v.Breaks()
	linked := len(breaks) == 0 && !slices.ContainsFunc(c.Runs, func(r *Run) bool { return r.Fault != nil })
	if err := c.lookUp(ctx, v, view, need.run, anchor, linked); err != nil {
		return nil, err
	}
	if id := v.Settings.Trail; view.Trail != "" && id != view.Trail {
		c.Damage, c.Lost = []Damage{{&Registration{}, view.otherTrail(id)}}, true
		return c, nil
	}
	for _, r := range c.Runs {
		r.initCovers()
		if r.State == Contradicted {
			c.Damage = append(c.Damage, Damage{&r.Registration, r.Note})
			c.Lost = c.Lost || !r.Later
		} else if err := r.CheckNoExtraRows(); vault.Unavailable(err) {
			return nil, err
		} else if err != nil {
			c.Damage = append(c.Damage, Damage{&r.Registration, err.Error()})
		}
	}
	for _, link := range breaks {
		c.Damage = append(c.Damage, Damage{&Registration{}, link.Err.Error()})
		c.Lost = c.Lost || link.Lost
	}
	for _, err := range v.CheckErasures() {
		if vault.Unavailable(err) {
			return nil, err
		}
		c.Damage = append(c.Damage, Damage{&Registration{}, err.Error()})
	}
	if unfinished := v.Unfinished(); len(unfinished) > 0 {
		c.Unfinished = unfinished[0]
	}
	if view.Cache != nil && linked {
		if err := view.Cache.update(c.Runs, c.cacheBelieved); err != nil {
			return nil, fmt.Errorf("--cache: %w", err)
		}
	}
	return c, c.lookBeyond(ctx, v, view)
}

// load reads the runs that are needed, and returns the anchor: the last checkpoint from
// before the trusted time, or else before the scope. Every later run is read, and only
// what the anchor vouches for is taken by its summary.
func (c *Chain) load(ctx context.Context, v *vault.Vault, view *RegistryView, need Need) (anchor int, err error) {
	c.checkOrders(ctx, v, view)
	times := view.Times(ctx, v.Settings.Trail)
	if through, err := v.Prunable(times); err == nil { // if the registry cannot say, nothing is vouched for
		v.SetPruned(through)
	}
	if c.Pruned, err = v.PrunedTime(); err != nil {
		return 0, err
	}
	if before := cmp.Or(view.Before, need.Since); !before.IsZero() && len(v.Runs()) < len(v.Parts()) {
		anchor, _ = times.LastBefore(before, v.Last()) // and without one, every run is read
	}
	err = v.Load(func(t *trail.Totals) bool {
		hasLastCached := view.Cache != nil && t.First <= view.Cache.last() && view.Cache.last() <= t.Last
		return t.Last >= anchor || t.Last > v.Pruned && need.Has(t.Extent()) || hasLastCached
	})
	for _, p := range v.Parts() {
		if p.Run != nil {
			c.Runs = append(c.Runs, &Run{Run: p.Run})
			continue
		}
		c.Summarised += p.Last - p.First + 1
		if len(c.Runs) > 0 && p.Last > v.Pruned {
			c.Runs[len(c.Runs)-1].summarised.Join(p.Past)
		}
	}
	return anchor, cmp.Or(err, ctx.Err())
}

// initCovers sets Covers from the manifest. If the manifest's span ends after the
// registration, the caller completes it with Cover, from the run's events.
func (r *Run) initCovers() {
	r.Cover(r.Manifest.Past)
	if r.Covers != r.Manifest.Past {
		for _, segment := range r.Segments() {
			r.Cover(segment.Span)
		}
	}
	if r.Vouches() {
		r.Covers.Join(r.summarised)
	}
}

// Cover widens Covers by those ends of a span of the run's events that came before its registration.
func (r *Run) Cover(span event.Span) {
	for _, t := range [...]event.Time{span.From, span.To} {
		if r.Vouches() && !r.IsPruned() && r.Manifest.Past.Holds(t) && Precedes(t, r.registeredOrMade()) {
			r.Covers.Add(t)
		}
	}
}

func (r *Run) registeredOrMade() time.Time { return cmp.Or(r.Entry.RegisteredAt, r.Manifest.CreatedAt) }

// copyTime is how long after its registration a run may take to reach a replica.
const copyTime = time.Hour

// lookBeyond asks for the checkpoint after the vault's last.
func (c *Chain) lookBeyond(ctx context.Context, v *vault.Vault, view *RegistryView) error {
	next := v.Last() + 1
	docHash, _ := v.Settings.Trail.Locate(next)
	r := view.Ask(ctx, "a later checkpoint", docHash, commit.Hash{})
	r.Number = next
	if r.State == Unregistered {
		return nil
	}
	c.Beyond = &r
	if r.State == Unanswered {
		return ctx.Err()
	}
	if err := v.Refresh(); err != nil {
		return err
	}
	run, err := v.Run(next)
	if err != nil {
		return err
	}
	c.Grew = run != nil && run.Fault == nil && run.Checkpoint.Root == r.Entry.Root
	if c.Grew || r.Later {
		return nil
	}
	c.Lost, c.Lags = true, !v.IsFolder() && time.Since(r.Entry.RegisteredAt) < copyTime
	if !c.Lags {
		c.Damage = append(c.Damage, Damage{&r, "the registry has a later checkpoint than the vault's last: the vault was rolled back, or is an old copy"})
	}
	return nil
}
