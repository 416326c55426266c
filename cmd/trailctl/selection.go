package main

import (
	"regexp"
	"slices"

	"github.com/urfave/cli/v2"

	"trailctl/internal/report"
	"trailctl/reconcile"
)

// selectionFlags are the flags that search, recover and export share.
func selectionFlags(keyPurpose string) []cli.Flag {
	return slices.Concat([]cli.Flag{readVaultFlag()}, scopeFlags(), []cli.Flag{
		listFlag("tool", "only calls to the tool `NAME`"),
		listFlag("actor", "only calls by the actor `ID`"),
		listFlag("outcome", "only calls that ended as `OUTCOME`: ok, error, denied, unknown or unreadable"),
		listFlag("id", "only calls that the log names `ID`"),
		&cli.StringFlag{Name: "match", Usage: "only calls with an event that `REGEX` matches; needs --key"},
		keyFlag(keyPurpose),
	}, trustFlags(), []cli.Flag{cacheFlag()})
}

func (p *parser) selection(bar *progress, stage string) reconcile.Selection {
	names := func(flag string) []string {
		return parseEach(p, flag, asText)
	}
	return reconcile.Selection{
		Vault: p.vault(), Trust: p.trust(), Scope: p.scope(), Keys: p.keys(), Match: parse(p, "match", regexp.Compile),
		Tools: names("tool"), Actors: names("actor"), Outcomes: names("outcome"), IDs: names("id"),
		Progress: func(done, total int64) { bar.calls(stage, done, total) },
	}
}

// selectionInputs lists what no output may touch.
func selectionInputs(c *cli.Context) []string {
	return append(c.StringSlice("key"), c.String("vault"), c.String("registry"), c.String("cache"))
}

// account says how far an answer can be relied on, and returns the exit that this calls for.
func account(a reconcile.Account, partial bool) error {
	if a.Rehearsal {
		sayf("%s", report.RehearsalWarning)
	}
	for _, note := range a.Notes {
		sayf("note: %s", note)
	}
	for _, doubt := range a.Doubts {
		sayf("trailctl: %s", doubt)
	}
	for _, damage := range a.Damage {
		sayf("trailctl: left out: %s", damage)
	}
	switch {
	case len(a.Damage) > 0:
		return exit(exitTampered)
	case partial || len(a.Doubts) > 0:
		return exit(exitPartial)
	}
	return nil
}

const nothingChosen = "trailctl: no call was chosen; trailctl status lists the servers and their spans"
