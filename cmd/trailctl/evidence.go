package main

import (
	"bytes"
	"errors"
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
		switchFlag("json", "write the summary to standard output, as one line of JSON, in place of the report"),
		switchFlag("all", "list the intact calls too"))
}

// writeEvidence runs check, reports what it finds, and returns the exit that its result calls for.
func writeEvidence(c *cli.Context, check func(emit func(reconcile.Finding) error) (reconcile.Summary, error)) error {
	var summary reconcile.Summary
	var shown bool
	var line bytes.Buffer // for --json, which is printed only once the files are in place
	if c.Bool("json") && c.String("summary") == "" {
		if err := c.Set("summary", os.DevNull); err != nil { // outputs are hashed only for a summary
			return err
		}
	}
	err := writeOutputs(c, report.Formats, func(outputs *output.Set) error {
		if c.Bool("json") {
			if err := reserveStdout(c, outputs); err != nil {
				return err
			}
		}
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
		if err := report.WriteSummary(outputs.Summary, summary, run); err != nil || !c.Bool("json") {
			return err
		}
		run.OneLine = true
		return report.WriteSummary(&line, summary, run)
	})
	if err != nil {
		return err
	}
	if c.Bool("json") {
		if _, err := line.WriteTo(os.Stdout); err != nil && !output.ClosedPipe(err) {
			return err
		}
	} else if !shown {
		_ = report.Brief(os.Stderr, term.IsTerminal(int(os.Stderr.Fd())), summary) // the exit code must stand
	}
	return exitFor(summary.Result)
}

// reserveStdout leaves standard output to --json, and drops the report that goes there by default.
func reserveStdout(c *cli.Context, outputs *output.Set) error {
	toStdout := slices.ContainsFunc(outputs.Files, func(f *output.File) bool { return f.Stdout })
	if outputs.Summary.Stdout || toStdout && (c.IsSet("out") || c.IsSet("format")) {
		return errors.New("--json and another output both go to standard output; give that one a file, with --out or --summary")
	}
	if toStdout {
		outputs.Files = nil
	}
	return nil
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
