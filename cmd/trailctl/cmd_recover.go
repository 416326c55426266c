package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"trailctl/internal/output"
	"trailctl/reconcile"
)

func recoverCommand() *cli.Command {
	return &cli.Command{
		Name:  "recover",
		Usage: "write the log as it was registered",
		Description: `Writes the trail's events, other events too, oldest first and one a line. The file
reconciles clean, and only its owner can read it. An event that came with a time,
host or source from Splunk or another container is wrapped with those, as
{"trailctl_event": …, "context": […]}.

Example:
  trailctl recover --vault vault --registry https://registry.example --trail ID \
    --key holder.key --since 2026-08-26 --out recovered.log

Exit codes: 0 the registry vouches for every event; 1 part of the vault is damaged,
and the rest was written; 2 could not run; 3 no event was chosen, or not
everything could be vouched for.`,
		Flags: append(selectionFlags("opens the events"),
			&cli.StringFlag{Name: "out", Aliases: []string{"o"}, TakesFile: true, Usage: "write to `FILE`, or - for standard output"},
			switchFlag("force", "replace the file if it already exists")),
		Action: runRecover,
	}
}

func runRecover(c *cli.Context) error {
	bar := &progress{}
	p := &parser{Context: c}
	selection := p.selection(bar, "recovering")
	if c.String("out") == "" {
		p.fail(errors.New("name the file to write with --out"))
	}
	if err := p.finishWithoutArguments(); err != nil {
		return err
	}
	// A log can have any name, so its extension says nothing.
	outputs, err := output.Open(output.Request{
		Paths: []string{c.String("out")}, Format: string(output.JSONL), Formats: []output.Format{output.JSONL},
		Force: c.Bool("force"), Inputs: inputPaths(c),
	})
	if err != nil {
		return err
	}
	defer outputs.Discard()
	if outputs.Files[0].Terminal {
		return errors.New("a terminal could act on a log's text; write to a file or a pipe, or use search --key")
	}
	result, err := reconcile.Recover(c.Context, selection, outputs.Files[0])
	bar.clear()
	if err != nil {
		return err
	}
	if err := outputs.Commit(); err != nil {
		return err
	}
	sayf("Recovered %s and %s of trail %s.", countOf(result.Calls, "call"), countOf(result.Others, "other event"), result.Trail)
	if result.Versions > 0 {
		sayf("note: left out %s; the calls are as they were first registered, and search shows both", countOf(result.Versions, "second version"))
	}
	empty := result.Calls+result.Others == 0
	if empty {
		sayf(nothingChosen)
	}
	return sayAccount(result.Account, empty)
}
