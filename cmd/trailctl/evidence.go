package main

import (
	"os"
	"slices"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"trailctl/internal/output"
	"trailctl/internal/report"
	"trailctl/reconcile"
)

// evidenceFlags are the flags of a command that calls writeEvidence.
func evidenceFlags() []cli.Flag {
	return append(outputFlags(report.Formats),
		&cli.StringFlag{Name: "summary", TakesFile: true, Usage: "write the result and its basis to `FILE` as JSON"},
		switchFlag("all", "list the intact calls too"))
}

// writeEvidence runs check, reports what it finds, and returns the exit that its result calls for.
// No output may touch one of inputs, which are files or folders.
func writeEvidence(c *cli.Context, inputs []string, check func(emit func(reconcile.Finding) error) (reconcile.Summary, error)) error {
	var summary reconcile.Summary
	var shown bool
	err := writeOutputs(c, report.Formats, inputs, func(outputs *output.Set) error {
		shown = slices.ContainsFunc(outputs.Files, func(f *output.File) bool { return f.Stdout && f.Format == output.Table })
		w, err := report.NewWriter(outputs.Files, c.Bool("all"))
		if err != nil {
			return err
		}
		if summary, err = check(w.Add); err != nil {
			return err
		}
		if err := w.Finish(summary); err != nil || outputs.Summary == nil {
			return err
		}
		run := report.Invocation{Command: os.Args, ExitCode: int(exitFor(summary.Result)), Outputs: outputs.Files}
		return report.WriteSummary(outputs.Summary, summary, run)
	})
	if err != nil {
		return err
	}
	if !shown {
		_ = report.Brief(os.Stderr, term.IsTerminal(int(os.Stderr.Fd())), summary) // the exit code must stand
	}
	return exitFor(summary.Result)
}

func exitFor(result reconcile.Result) exit {
	switch result {
	case reconcile.Clean:
		return exitClean
	case reconcile.Tampered:
		return exitTampered
	}
	return exitPartial
}
