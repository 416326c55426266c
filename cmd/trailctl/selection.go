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
	return reconcile.Selection{
		Vault: p.vault(), Trust: p.trust(), Scope: p.scope(), Keys: p.keys(), Match: parse(p, "match", regexp.Compile),
		Tools: p.texts("tool"), Actors: p.texts("actor"), Outcomes: p.texts("outcome"), IDs: p.texts("id"),
		Progress: func(done, total int64) { bar.calls(stage, done, total) },
	}
}

// sayAccount says how far an answer can be relied on, and returns the exit that this calls for.
func sayAccount(a reconcile.Account, partial bool) error {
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
