package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"trailctl/reconcile"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:  "restore",
		Usage: "make a working vault from a replica",
		Description: `Checks a replica against the registry, and writes its runs to a new vault that goes
on with the same trail and the same replica. If it is cut off, run it again. A run
that was never registered is kept only if the bucket stored it before --trust-before.

Example:
  trailctl restore --from s3://evidence/mcp --vault vault --registry https://registry.example --trail ID

Exit codes: 0 restored; 1 the replica lacks a trusted run, or part of one; 2 could not run;
3 restored, but a run was left out, or one from after --trust-before changed a setting.`,
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "the replica, `s3://BUCKET/PREFIX|DIR`", TakesFile: true},
			&cli.StringFlag{Name: "vault", Usage: "a new or empty folder, `DIR`", TakesFile: true},
			jsonFlag(),
		}, trustFlags()...),
		Action: runRestore,
	}
}

func runRestore(c *cli.Context) error {
	p := &parser{Context: c}
	opts := reconcile.RestoreOptions{From: p.text("from"), Vault: p.vault(), Trust: p.trust()}
	if opts.From == "" {
		p.fail(errors.New("name the replica with --from; see trailctl restore --help"))
	}
	if err := p.finishWithoutArguments(); err != nil {
		return err
	}
	result, err := reconcile.Restore(c.Context, opts)
	if err != nil {
		return err
	}
	sayf("Restored %s of trail %s to %s. It registers with %s, and copies to %s.",
		countOf(result.Checkpoints, "run"), result.Trail, opts.Vault, result.Registry, result.Replica)
	if opts.Trust.Trail == "" {
		sayf("warning: without --trail, only the replica says that this is your trail")
	}
	if result.Later > 0 {
		sayf("From --trust-before on, %s had been registered. The trail needs them to go on, and they vouch for nothing.", countOf(result.Later, "run"))
	}
	if result.Unregistered > 0 {
		sayf("The next backfill registers %s that the bucket had stored before --trust-before.", countOf(result.Unregistered, "run"))
	}
	for _, reason := range result.Reasons {
		sayf("trailctl: %s", reason)
	}
	if c.Bool("json") {
		err = printJSON(result)
	}
	switch {
	case result.RolledBack:
		return exit(exitTampered)
	case len(result.Reasons) > 0:
		return exit(exitPartial)
	}
	return err
}
