package reconcile

import (
	"slices"
	"strings"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/replica"
	"trailctl/reconcile/internal/audit"
)

// stateBasis adds to the summary what the verdicts rest on, and every doubt that has no row.
func stateBasis(t *tally, c *comparedLog) {
	stateChain(t, c.auditedVault, c.opts)
	stateOrders(t, c.auditedVault)
	stateInputs(t, c)
	stateScope(t, c)
}

func stateChain(t *tally, a *auditedVault, opts *Options) {
	settings := &a.vault.Settings
	t.Subject, t.Trail, t.Pinned = Vault, string(settings.Trail), a.view.Trail == settings.Trail
	if settings.Continues != nil {
		t.Break = &Break{string(settings.Continues.Trail), settings.Continues.Reason}
	}
	holder, unconfirmed := settings.Holder, false
	t.Checkpoints = a.Summarised
	for _, r := range a.Runs {
		if r.Fault == nil && r.Manifest.Holder != holder {
			if r.Run.Number > 1 {
				t.HolderChanges = append(t.HolderChanges, HolderChange{r.Run.Number, r.Entry.RegisteredAt, holder.String(), r.Manifest.Holder.String()})
			}
			holder = r.Manifest.Holder
		}
		t.countCheckpoint(&r.Registration)
		if r.State > audit.Contradicted && !unconfirmed {
			unconfirmed = true
			t.doubtf("Not every checkpoint is vouched for: %s.", r.Note)
		}
	}
	if replica.HasUnvouched(a.vault) {
		t.doubtf("The replica has objects that claim to be run %d. No checkpoint vouches for any, and they were not read.", a.vault.Last()+1)
	}
	if a.Unfinished != "" {
		t.notef("%s has no checkpoint, so it is no evidence and was not read.", a.Unfinished)
	}
	switch beyond := a.Beyond; {
	case beyond == nil:
	case beyond.State == audit.Unanswered:
		t.doubtf("A rollback of the vault cannot be ruled out: %s.", beyond.Note)
	case a.Grew:
		t.notef("A backfill added run %d during this check, which leaves it out.", beyond.Number)
	case a.Lags:
		t.doubtf("The registry has checkpoint %d, from the last hour, and this replica does not have it yet. Check again once it is copied.", beyond.Number)
	case !beyond.Later:
	case len(opts.Inputs) == 0 || !opts.Scope.Until.IsZero() && !opts.Scope.Until.After(a.view.Before):
		t.notef("The registry has checkpoint %d, from after --trust-before, and this vault does not.", beyond.Number)
	default:
		t.doubtf("The registry has checkpoint %d, from after --trust-before, and this vault does not, so calls that were deleted since then cannot show. "+
			"Check a later copy of the vault, or end the scope there with --until.", beyond.Number)
	}
	if opts.Each && slices.ContainsFunc(a.Runs, func(r *audit.Run) bool { return r.Manifest.CheckpointOnly }) {
		t.notef("Some runs were made --checkpoint-only. Their calls have no documents for --each to look up.")
	}
}

func stateInputs(t *tally, c *comparedLog) {
	if len(c.sources) == 0 {
		return
	}
	t.Subject, t.CallsOnly, t.SkipShapes, t.OutOfScope = Log, c.opts.CallsOnly, c.readings.main.Skips(), c.outOfScope
	for _, number := range c.readings.narrowedBy {
		t.doubtf("Run %d brought shapes or a --drop that leave something out, which could hide tampering. If they are yours, give them again, or --trust-before.", number)
	}
	t.Drop = c.readings.main.Drop
	if len(t.Drop) > 0 {
		t.notef("These fields were dropped from each event, and nothing protects them: %s.", strings.Join(t.Drop, ", "))
	}
	if names := c.readings.main.Envelopes(); len(names) > 0 {
		t.notef("These envelopes of your own were unwrapped: %s.", strings.Join(names, ", "))
	}
	for i, source := range c.sources {
		logHas := func(test func(*inputLog) bool) bool {
			return slices.ContainsFunc(c.logs, func(l *inputLog) bool { return l.source == i && test(l) })
		}
		t.Inputs = append(t.Inputs, Input{source.Name, source.Bytes, source.SHA256, source.Format, source.Calls, source.Others, source.Skipped})
		t.Skipped += source.Skipped
		t.Notes = append(t.Notes, source.Warnings...)
		t.Doubts = append(t.Doubts, source.Incomplete...)
		if source.Unrecognised != "" && !source.Idle && logHas(func(l *inputLog) bool { return l.leftOver }) {
			t.Doubts = append(t.Doubts, source.Unrecognised)
		}
		if source.Events == 0 && len(c.sources) > 1 {
			t.notef("%s has no events, so it was compared with nothing.", source.Name)
		}
		if logHas(func(l *inputLog) bool { return l.Uncompared }) {
			t.notef("%s lacks times, hosts or sources that the trail has from Splunk or another container. Those were not compared.", source.Name)
		}
		if source.Dropped > 0 {
			t.notef("%s says that its recorder could not log %d calls. Nothing protects those.", source.Name, source.Dropped)
		}
	}
	if c.format1.exists && slices.ContainsFunc(c.logs, func(l *inputLog) bool { return l.leftOver }) {
		t.notef("Some runs are in format 1, which protected only the calls that it could read. In their span, what it could not see was skipped.")
	}
}

// stateScope sets the span asked for beside the span covered, and reports a silence at its end.
func stateScope(t *tally, c *comparedLog) {
	scope := c.opts.Scope
	t.Asked, t.Servers, t.Hosts, t.Covered = Span{scope.Since.UTC(), scope.Until.UTC()}, scope.Servers, scope.Hosts, spanOf(c.covered)
	end := t.CheckedAt
	if limits := slices.DeleteFunc([]time.Time{scope.Until, c.view.Before}, time.Time.IsZero); len(limits) > 0 {
		end = slices.MinFunc(limits, time.Time.Compare).UTC()
	}
	if t.Covered.To.Before(end) {
		t.Unprotected = Span{t.Covered.To, end}
	}
	if t.Checkpoints > 0 && end.Sub(t.LastRegistered) > c.view.MaxLag {
		t.doubtf("The last checkpoint was registered at %s, more than --max-lag before %s: the backfills stopped, and calls since then are not protected.",
			t.LastRegistered.UTC().Format(time.RFC3339), end.Format(time.RFC3339))
	}
	if t.Checkpoints == 0 && t.Disregarded > 0 {
		t.doubtf("No checkpoint was registered before --trust-before, so nothing vouches for any call.")
	}
	var logged event.Span
	for _, l := range c.logs {
		logged.Join(l.Span)
	}
	if t.Totals.Missing > 0 && !scope.timed() && !logged.IsZero() && (!logged.Holds(c.covered.From) || !logged.Holds(c.covered.To)) {
		t.notef("The log runs only from %s to %s. If that is all that was exported, say so with --since and --until.", logged.From, logged.To)
	}
	for _, name := range scope.Servers {
		if t.servers[name] == nil {
			t.doubtf("No call to server %q is in the scope; trailctl status lists the servers.", name)
		}
	}
	for _, name := range scope.Hosts {
		if !c.hosts[name] {
			t.doubtf("No registered event from host %q is in the scope.", name)
		}
	}
}

func spanOf(span event.Span) Span {
	if span.IsZero() {
		return Span{}
	}
	return Span{span.From.UTC(), span.To.UTC()}
}
