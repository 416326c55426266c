package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"trailctl/pipeline"
)

func backfillCommand() *cli.Command {
	return &cli.Command{
		Name:      "backfill",
		Usage:     "commit, seal, store and register the calls in logs",
		ArgsUsage: "[FILE...]",
		Description: `Adds one run, with the events that the vault does not have yet, so exports may
overlap. A FILE can be a folder, or - for standard input. The API key is read
from LEMMA_API_KEY. With --splunk it takes what Splunk has indexed since the last
whole pull of that search. With --follow it stays running, and adds a run whenever
the logs have grown; a FILE can then be a quoted glob.

Example:
  trailctl backfill --vault vault --init export.json
  trailctl backfill --vault vault --splunk https://splunk.example.com:8089 --search index=mcp
  trailctl backfill --vault vault --follow --listen 127.0.0.1:9464 /var/log/mcp

Exit codes: 0 all stored and registered; 1 the vault is damaged, rolled back or
forked, or a log has a registered call with other content; 2 could not run;
3 stored, but an input is incomplete or something is not registered or replicated yet.`,
		Flags: slices.Concat([]cli.Flag{
			vaultFlag(),
			switchFlag("init", "make the vault if there is none"),
			&cli.IntFlag{Name: "calls-per-key", Value: 1024, Usage: "draw an ephemeral key for every `N` calls"},
			jsonFlag(),
		}, writerFlags(), followFlags(), initFlags(), uploadFlags(), readingFlags(), splunkFlags()),
		Action: runBackfill,
	}
}

func runBackfill(c *cli.Context) error {
	bar := &progress{}
	defer bar.clear()
	p := &parser{Context: c}
	initOpts := p.initOptions()
	opts := pipeline.Options{
		Vault: initOpts.Vault, Trail: p.text("trail"), Registry: c.String("registry"), Holder: initOpts.Holder,
		ChainID: initOpts.ChainID, CheckpointOnly: initOpts.CheckpointOnly, CallsPerKey: c.Int("calls-per-key"),
		IssuerKey: p.issuerKey(), MoreHolders: initOpts.MoreHolders,
		Stored: func(r pipeline.Result) {
			bar.clear()
			sayStored(r)
		},
		Upload: uploadOptions(c, bar),
		Splunk: p.splunk(), Pulled: bar.pulling,
		Replica: initOpts.Replica, Lock: initOpts.Lock,
	}
	if c.Bool("follow") {
		return runFollow(p, opts, initOpts)
	}
	for _, flag := range []string{"every", "listen"} {
		if c.IsSet(flag) {
			p.fail(fmt.Errorf("--%s goes with --follow; add that, or drop it", flag))
		}
	}
	opts.Inputs, opts.Reading = p.logs(bar)
	if p.err != nil {
		return p.err
	}
	if err := opts.Validate(); err != nil {
		return err
	}
	if err := initIfAsked(c, initOpts); err != nil {
		return err
	}
	result, err := pipeline.Backfill(c.Context, opts)
	bar.clear()
	for _, folder := range result.SetAside {
		sayf("Found a run that was never finished, and set it aside in %s. Nothing of it was registered.", folder)
	}
	if result.Checkpoint == 0 {
		if errors.Is(err, context.Canceled) {
			return errors.New("interrupted: the vault is as it was, and every call of these inputs is still owed; run the backfill again")
		}
		return err
	}
	sayUpload(result.Upload)
	sayReplicated(result.Replica)
	if c.Bool("json") {
		err = errors.Join(err, printJSON(result))
	}
	if result.SecondVersions > 0 {
		if err != nil {
			sayf("trailctl: %v", err)
		}
		return exit(exitTampered)
	}
	if err == nil && len(result.Reasons) > 0 {
		return exit(exitPartial)
	}
	return err
}

func initIfAsked(c *cli.Context, opts pipeline.InitOptions) error {
	if !c.Bool("init") {
		for _, flag := range []string{"issuer", "public-actors", "continues", "reason"} {
			if c.IsSet(flag) {
				return fmt.Errorf("--%s is fixed when a vault is made; drop it, or add --init", flag)
			}
		}
		return nil
	}
	if c.IsSet("trail") {
		return errors.New("--init would start a new trail if the vault were lost, and --trail forbids that; drop --init")
	}
	created, err := pipeline.Init(opts)
	if err == nil {
		sayCreated(opts.Vault, created)
	} else if !errors.Is(err, pipeline.ErrExists) {
		return err
	}
	return nil
}

func sayStored(r pipeline.Result) {
	saySources(r.Sources)
	if r.Pull != nil {
		sayPulled(*r.Pull)
	}
	sayf("Read %s: %s new, %s already in the trail. Added %s.%s", countOf(r.Read, "call"), humanize.Comma(r.Added), humanize.Comma(r.Known),
		countOf(r.Others, "other event"),
		ifAny(r.Skipped, " Your shapes skipped %s, which nothing protects.")+ifAny(r.Pruned, " Left out %s whose time is pruned."))
	for _, doubt := range r.Doubts {
		sayf("warning: %s", doubt)
	}
	sayChanged(r)
	if r.Untimed > 0 {
		sayf("Of the new calls, %s have no time. Backfill only this file, as it grows: any other copy of them would count anew.", humanize.Comma(r.Untimed))
	}
	sayf("Stored run %d of trail %s.", r.Checkpoint, r.Trail)
	if r.Signer != "" {
		sayf("Its checkpoint is signed by %s.", r.Signer)
	}
}

func sayChanged(r pipeline.Result) {
	for _, c := range r.Changed {
		sayf("changed: %s: line %d: checkpoint %d registered this call with other content", c.Source, c.Line, c.Checkpoint)
	}
	if r.SecondVersions > 0 {
		sayf("Tampering found: stored %s of registered calls. Run trailctl reconcile to see what changed.", countOf(r.SecondVersions, "second version"))
	}
}
