package reconcile

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"trailctl/commit"
	"trailctl/ingest"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// A run is a run of the vault, with what the registry makes of its checkpoint.
type run struct {
	*vault.Run
	standing
}

// always is the span of calls that were lost along with their manifest.
var always = trail.Span{From: ingest.Time{Millis: math.MinInt64, Valid: true}, To: ingest.Time{Millis: math.MaxInt64, Valid: true}}

// checkChain checks each checkpoint against the registry and against its neighbours.
func (c *check) checkChain(ctx context.Context) error {
	stored, err := c.vault.Runs()
	if err != nil {
		return err
	}
	id := c.vault.Settings.Trail
	runs := make([]*run, len(stored))
	var lookups errgroup.Group
	lookups.SetLimit(lookupsInFlight)
	for i, r := range stored {
		lookups.Go(func() error {
			runs[i] = &run{r, c.witness.checkpoint(ctx, id, r.Number, &r.Checkpoint, r.Fault)}
			return ctx.Err()
		})
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	c.tally.Trail = string(id)
	if before := c.vault.Settings.Continues; before != nil {
		c.tally.Break = &Break{string(before.Trail), before.Reason}
	}
	c.admit(runs)
	if c.witness.pinned != "" && id != c.witness.pinned {
		c.tally.Pinned = false
		return c.reportVault(&standing{}, c.witness.otherTrail(id))
	}
	if err := c.reportBreaks(stored); err != nil {
		return err
	}
	return c.checkRollback(ctx, stored)
}

// admit keeps the runs that are not disregarded, and finds the span that the trusted ones cover.
func (c *check) admit(runs []*run) {
	holder := c.vault.Settings.Holder
	unverified := 0
	for _, r := range runs {
		if r.Fault == nil && r.Manifest.Holder != holder {
			if r.Number > 1 {
				c.tally.HolderChanges = append(c.tally.HolderChanges,
					HolderChange{r.Number, r.entry.RegisteredAt, holder.String(), r.Manifest.Holder.String()})
			}
			holder = r.Manifest.Holder
		}
		if r.disregarded {
			c.tally.Disregarded++
			continue
		}
		c.runs = append(c.runs, r)
		switch r.verdict {
		case Intact:
			c.tally.vouch(&r.standing)
			c.covered.Join(upTo(r.Manifest.Span(), r.entry.RegisteredAt))
		case Corrupt:
			c.lost = append(c.lost, always)
		default:
			if unverified++; unverified == 1 {
				c.tally.doubtf("Not every checkpoint is vouched for: %s.", r.note)
			}
		}
	}
}

// upTo cuts a span at the end of the second in which it was registered. A call
// dated later must not make the time before it look covered.
func upTo(span trail.Span, registered time.Time) trail.Span {
	limit := ingest.TimeOf(registered.Truncate(time.Second).Add(time.Second - time.Millisecond))
	if span.IsZero() || span.From.Millis > limit.Millis {
		return trail.Span{}
	}
	span.To.Millis = min(span.To.Millis, limit.Millis)
	return span
}

func (c *check) reportBreaks(stored []*vault.Run) error {
	for _, r := range c.runs {
		strangers, err := r.Strangers()
		switch {
		case r.verdict == Corrupt:
			err = c.reportVault(&r.standing, r.note)
		case len(strangers) > 0:
			err = c.reportVault(&r.standing, fmt.Sprintf("%s was added to the run: its checkpoint does not vouch for it", strangers[0]))
		}
		if err != nil {
			return err
		}
	}
	unfinished, err := c.vault.Unfinished(stored)
	if err != nil {
		return err
	}
	if len(unfinished) > 0 {
		c.tally.notef("%s has no checkpoint, so it is no evidence and was not read.", unfinished[0])
	}
	for _, link := range c.vault.Breaks(stored) {
		if link.Lost {
			c.lost = append(c.lost, always)
		} else if !slices.ContainsFunc(c.runs, func(r *run) bool { return r.Run == link.Run }) {
			continue
		}
		if err := c.reportVault(&standing{}, link.Err.Error()); err != nil {
			return err
		}
	}
	return nil
}

// checkRollback asks for the checkpoint after the vault's last.
func (c *check) checkRollback(ctx context.Context, stored []*vault.Run) error {
	next := 1
	if len(stored) > 0 {
		next = stored[len(stored)-1].Number + 1
	}
	docHash, _ := c.vault.Settings.Trail.Locate(next)
	s := c.witness.ask(ctx, "a later checkpoint", docHash, commit.Hash{})
	s.number = next
	switch {
	case s.unregistered:
		return nil
	case s.verdict == Unverified:
		c.tally.doubtf("A rollback of the vault cannot be ruled out: %s.", s.note)
		return ctx.Err()
	case s.disregarded:
		c.tally.notef("The registry has checkpoint %d, from after --trust-before, and this vault does not.", next)
		return nil
	}
	now, err := c.vault.Runs()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(now, func(r *vault.Run) bool {
		return r.Number == next && r.Fault == nil && r.Checkpoint.Root == s.entry.Root
	}) {
		c.tally.notef("A backfill added run %d during this check, which leaves it out.", next)
		return nil
	}
	c.lost = append(c.lost, always)
	return c.reportVault(&s, "the registry has a later checkpoint than the vault's last: the vault was rolled back, or is an old copy")
}

// reportVault reports damage that is no one call's.
func (c *check) reportVault(s *standing, note string) error {
	f := Finding{Verdict: Corrupt, Note: note}
	s.describe(&f)
	if !s.entry.RegisteredAt.IsZero() {
		f.DocHash, f.RegisteredRoot = s.entry.DocHash.String(), s.entry.Root.String()
	}
	return c.tally.add(f)
}
