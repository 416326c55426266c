package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"trailctl/internal/splunk"
	"trailctl/reconcile"
)

func reconcileCommand() *cli.Command {
	return &cli.Command{
		Name:      "reconcile",
		Usage:     "show which calls of a log were changed, deleted or inserted",
		ArgsUsage: "[FILE...]",
		Description: `Checks the vault against the registry, and then the log against the vault. With
no FILE and no --splunk it checks the vault alone. It needs no API key and writes
nothing to the vault. The whole trail is expected in the log, other events too,
unless --since, --until, --server, --host or --calls-only narrow it.

Example:
  trailctl reconcile --vault vault --registry https://registry.example --trail ID \
    --trust-before 2026-08-27 --out report.html export.json

Exit codes: 0 all intact; 1 tampering found; 2 could not run; 3 not everything
could be vouched for.`,
		Flags: slices.Concat([]cli.Flag{readVaultFlag()}, trustFlags(), scopeFlags(), []cli.Flag{
			switchFlag("calls-only", "leave out the events that are no part of a call, as for a filtered export"),
			keyFlag("shows hashes, and what changed inside events"),
			cacheFlag(),
			switchFlag("each", "also look up every call's own document"),
		}, evidenceFlags(), readingFlags(), splunkFlags()),
		Action: runReconcile,
	}
}

func runReconcile(c *cli.Context) error {
	bar := &progress{}
	p := &parser{Context: c}
	opts := reconcile.Options{
		Vault: p.vault(), Trust: p.trust(), Scope: p.scope(), Keys: p.keys(),
		CallsOnly: c.Bool("calls-only"), Each: c.Bool("each"), All: c.Bool("all"), Progress: bar.calls,
	}
	opts.Inputs, opts.Reading = p.logs(bar)
	search := p.splunk()
	if p.err != nil {
		return p.err
	}
	if search != nil {
		if err := search.CheckUntimed(); err != nil {
			return err
		}
		// KeepPartial stays off: every call that a cut-off pull lacks would be reported as missing.
		stream := search.Export(c.Context, splunk.Range{Event: searchPeriod(c.Context, &opts)})
		defer stream.Close()
		opts.Inputs = append(opts.Inputs, splunkInput(stream, bar))
	}
	return writeEvidence(c, func(emit func(reconcile.Finding) error) (reconcile.Summary, error) {
		defer bar.clear()
		return reconcile.Run(c.Context, opts, emit)
	})
}
