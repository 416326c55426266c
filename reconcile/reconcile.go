// Package reconcile tells which calls of a log are intact, and which were
// changed, deleted or inserted since they were registered.
//
// [Run] checks a vault against the registry, and then a suspect log against
// the vault. [Export] writes receipts for chosen calls, and [Verify] checks
// them with no vault. Both checks believe only the registry and a [Trust].
// They stream each row of the evidence table as a [Finding], and return a
// [Summary]. An error means "could not check", never "caught cheating".
package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"trailctl/ingest"
	"trailctl/internal/lemma"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/seal"
)

// Options say what Run checks.
type Options struct {
	Vault  string
	Inputs []ingest.Input // the suspect log; with none, the vault alone is checked

	// Reading adds to the options that the trail was made with.
	Reading ingest.Options

	Trust Trust
	Scope Scope

	Keys []seal.PrivateKey // holder keys, to show changes inside events
	Each bool              // also look up each call's own document
	All  bool              // emit intact calls too

	// Progress, if set, is told how many of a stage's calls are done.
	Progress func(stage string, done, total int64)
}

// A check is one Run. Its steps, in order, are in chain.go, blocks.go,
// match.go, twins.go, copies.go, pair.go and judge.go.
type check struct {
	Options
	witness *witness
	tally   *tally
	vault   *vault.Vault

	runs    []*run
	covered trail.Span
	lost    []trail.Span // where the vault has lost calls that the log may have
	blocks  []*block
	index   index
	inputs  []*input
	strays  []*stray
}

// Run reconciles a log with a vault. It writes nothing to the vault, and calls
// emit with each finding: first those about the vault itself, then the trail's
// calls in order, then the calls that only the log has.
func Run(ctx context.Context, opts Options, emit func(Finding) error) (Summary, error) {
	if err := opts.Scope.validate(); err != nil {
		return Summary{}, err
	}
	v, err := vault.Open(opts.Vault)
	if err != nil {
		return Summary{}, err
	}
	defer v.Close()
	if opts.Trust.Registry == "" && v.Settings.Registry != lemma.Hosted {
		return Summary{}, fmt.Errorf("%s says that it was made for the registry %s, and a vault's word is no evidence; "+
			"name the registry that you trust with --registry", opts.Vault, cmp.Or(v.Registry(), "(lost)"))
	}
	c := &check{Options: opts, vault: v, index: newIndex()}
	if c.witness, err = newWitness(opts.Trust); err != nil {
		return Summary{}, err
	}
	c.tally = newTally(Vault, c.witness, opts.All, emit)
	if len(opts.Inputs) > 0 {
		c.tally.Subject = Log
	}
	for _, step := range []func(context.Context) error{c.checkChain, c.checkBlocks, c.matchLog, c.pair, c.judgeTrail, c.judgeStrays} {
		if err := step(ctx); err != nil {
			return Summary{}, err
		}
	}
	c.stateScope()
	return c.tally.conclude(), ctx.Err()
}

// stateScope sets the span asked for beside the span covered, and reports a silence at its end.
func (c *check) stateScope() {
	t := c.tally
	t.Asked, t.Servers, t.Covered = Span{c.Scope.Since.UTC(), c.Scope.Until.UTC()}, c.Scope.Servers, spanOf(c.covered)
	end := t.CheckedAt
	if limits := slices.DeleteFunc([]time.Time{c.Scope.Until, c.Trust.Before}, time.Time.IsZero); len(limits) > 0 {
		end = slices.MinFunc(limits, time.Time.Compare).UTC()
	}
	if t.Covered.To.Before(end) {
		t.Unprotected = Span{t.Covered.To, end}
	}
	if t.Checkpoints > 0 && end.Sub(t.LastRegistered) > c.witness.MaxLag {
		t.doubtf("The last checkpoint was registered at %s, more than --max-lag before %s: the backfills stopped, and calls since then are not protected.",
			t.LastRegistered.UTC().Format(time.RFC3339), end.Format(time.RFC3339))
	}
	if t.Checkpoints == 0 && t.Disregarded > 0 {
		t.doubtf("No checkpoint was registered before --trust-before, so nothing vouches for any call.")
	}
	var logged trail.Span
	for _, in := range c.inputs {
		logged.Join(in.span)
	}
	if t.Totals.Missing > 0 && !c.Scope.timed() && !logged.IsZero() && (!logged.Holds(c.covered.From) || !logged.Holds(c.covered.To)) {
		t.notef("The log runs only from %s to %s. If that is all that was exported, say so with --since and --until.", logged.From, logged.To)
	}
	for _, name := range c.Scope.Servers {
		if t.servers[name] == nil {
			t.doubtf("No call to server %q is in the scope; trailctl status lists the servers.", name)
		}
	}
}

func spanOf(span trail.Span) Span {
	if span.IsZero() {
		return Span{}
	}
	return Span{span.From.UTC(), span.To.UTC()}
}

func (c *check) progress(stage string, done, total int64) {
	if c.Progress != nil {
		c.Progress(stage, done, total)
	}
}
