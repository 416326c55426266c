// Package reconcile tells which calls and other events of a log are intact, and
// which were changed, deleted or inserted since they were registered.
//
// [Run] checks a vault against the registry, and then a suspect log against
// the vault. [Export] writes receipts for chosen calls, and [Verify] checks
// them with no vault. [Restore] makes a vault of a replica. The checks
// believe only the registry and a [Trust]. They stream each row of the
// evidence table as a [Finding], and return a [Summary]. An error means
// "could not check", never "caught cheating".
//
// [Search] lists the trail's own calls, and [Recover] writes its events as a log.
package reconcile

import (
	"context"

	"trailctl/ingest"
	"trailctl/internal/replica"
	"trailctl/seal"
)

// Options say what Run checks.
type Options struct {
	Vault  string         // a vault's folder, or a replica
	Inputs []ingest.Input // the suspect log; with none, the vault alone is checked

	// Reading adds to the options that the trail was made with.
	Reading ingest.Options

	Trust Trust
	Scope Scope

	// CallsOnly leaves out the other events, but for those that are joined to a call.
	CallsOnly bool

	Keys []seal.PrivateKey // holder keys, to show hashes and changes inside events
	Each bool              // also look up each call's own document
	All  bool              // emit intact calls too

	// Progress, if set, is told how many of a stage's entries are done.
	Progress func(stage string, done, total int64)
}

func (o *Options) progress(stage string, done, total int64) {
	if o.Progress != nil {
		o.Progress(stage, done, total)
	}
}

// Run reconciles a log with a vault. It writes nothing to the vault, and calls
// emit with each finding: first those about the vault itself, then the trail's
// entries in order, then what only the log has.
func Run(ctx context.Context, opts Options, emit func(Finding) error) (Summary, error) {
	if err := opts.Scope.validate(); err != nil {
		return Summary{}, err
	}
	v, view, err := opts.Trust.open(ctx, opts.Vault, replica.Trust{})
	if err != nil {
		return Summary{}, err
	}
	defer v.Close()
	audited, err := auditVault(ctx, v, view, &opts)
	if err != nil {
		return Summary{}, err
	}
	compared, err := compareLog(ctx, audited, &opts)
	if err != nil {
		return Summary{}, err
	}
	defer compared.close()
	t := newTally(view, v.Settings.PseudonymKey, opts.All, emit)
	t.grouper.compared = compared
	if t.explained, err = audited.readExplanations(); err != nil {
		return Summary{}, err
	}
	if err := newJudge(compared).judge(ctx, t); err != nil {
		return Summary{}, err
	}
	stateBasis(t, compared)
	return t.conclude(), ctx.Err()
}
