package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"trailctl/internal/output"
	"trailctl/internal/report"
	"trailctl/reconcile"
)

func searchCommand() *cli.Command {
	return &cli.Command{
		Name:  "search",
		Usage: "list the trail's own calls, checked against the registry",
		Description: `Reads the vault, and no log, so it shows the calls as they were registered, oldest
first. A response that was backfilled apart from its request is joined to its call.
With --key the events are shown too, and --match looks inside them.

Example:
  trailctl search --vault vault --registry https://registry.example --trail ID \
    --actor agent:ops-bot --since 2026-08-26 --until 2026-08-27

Exit codes: 0 the registry vouches for every row; 1 part of the vault is damaged,
and the rest was searched; 2 could not run; 3 no call was found, or not
everything could be vouched for.`,
		Flags:  append(selectionFlags("shows the events and their hashes"), outputFlags(report.CallFormats)...),
		Action: runSearch,
	}
}

func runSearch(c *cli.Context) error {
	bar := &progress{}
	p := &parser{Context: c}
	selection := p.selection(bar, "searching")
	if err := p.finishWithoutArguments(); err != nil {
		return err
	}
	var result reconcile.Searched
	err := writeOutputs(c, report.CallFormats, func(outputs *output.Set) error {
		defer bar.clear()
		w, err := report.NewCallWriter(outputs.Files, len(selection.Keys) > 0)
		if err != nil {
			return err
		}
		result, err = reconcile.Search(c.Context, selection, func(call *reconcile.Call) error {
			bar.clear()
			return w.Write(call)
		})
		if err != nil && !errors.Is(err, output.ErrAbandoned) {
			return err
		}
		return w.Close()
	})
	if err != nil {
		return err
	}
	sayf("Found %s in trail %s.", countOf(result.Calls, "call"), result.Trail)
	if result.Others > 0 {
		sayf("note: --match also finds %s, in no call; recover with the same flags writes all", countOf(result.Others, "other event"))
	}
	if result.Calls == 0 {
		sayf(nothingChosen)
	}
	return sayAccount(result.Account, result.Calls == 0)
}
