package main

import (
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"trailctl/internal/bench"
)

func benchCommand() *cli.Command {
	return &cli.Command{
		Name:  "bench",
		Usage: "measure the hash and the pipeline on this machine",
		Description: `Takes a few seconds, on made-up calls of about 400 bytes, and uses no network.

Example:
  trailctl bench --json

Exit codes: 0 measured; 2 could not run.`,
		Flags:  []cli.Flag{jsonFlag()},
		Action: runBench,
	}
}

func runBench(c *cli.Context) error {
	p := &parser{Context: c}
	if err := p.finishWithoutArguments(); err != nil {
		return err
	}
	r, err := bench.Measure(c.Context)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(r)
	}
	rounded := func(rate float64) string { return humanize.Comma(int64(rate/100) * 100) }
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(w, "Poseidon kernel: %s. A hash takes %.0f ns (t=3) or %.0f ns (t=4) on one core.\n\n", r.Kernel, r.T3, r.T4)
	fmt.Fprint(w, "THREADS\tt=3 HASHES/S\tt=4 HASHES/S\t\n")
	for _, rates := range r.Threads {
		fmt.Fprintf(w, "%d\t%s\t%s\t\n", rates.Threads, rounded(rates.T3), rounded(rates.T4))
	}
	fmt.Fprint(w, "\nSTAGE\tCALLS/S\t\n")
	for _, stage := range r.Stages {
		fmt.Fprintf(w, "%s\t%s\t\n", stage.Name, rounded(stage.Rate))
	}
	fmt.Fprintf(w, "\nOn %s, a million calls take %.0f s to backfill with --checkpoint-only, and %.0f s to reconcile.\n",
		countOf(r.Cores, "core"), r.BackfillMillion, r.ReconcileMillion)
	return w.Flush()
}
