package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"trailctl/internal/terminal"
	"trailctl/pipeline"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show what a vault holds and what it still owes",
		Description: `Reads the vault alone, so it is quick and is no evidence: reconcile is.

Example:
  trailctl status --vault vault --max-age 36h

Exit codes: 0 shown; 1 the vault is damaged; 2 could not run; 3 a server is
silent, or a run unregistered or not replicated, for over --max-age, or a run
opens with no --key.`,
		Flags: []cli.Flag{
			readVaultFlag(),
			&cli.StringFlag{Name: "max-age", Usage: "demand a call from every server within this `DURATION`, such as 36h or 7d"},
			listFlag("server", "with --max-age, watch only the server `NAME`, which must have a call"),
			keyFlag("must, with the others given, open every run"),
			jsonFlag(),
			&cli.StringFlag{Name: "registry", Usage: "let the registry at `URL|FILE` say which runs of a replica are true"},
			trailFlag(),
		},
		Action: runStatus,
	}
}

func runStatus(c *cli.Context) error {
	p := &parser{Context: c}
	opts := pipeline.StatusOptions{
		Vault: p.vault(), MaxAge: parse(p, "max-age", parseDuration), Servers: c.StringSlice("server"), Keys: p.keys(),
		Registry: p.text("registry"), Trail: p.text("trail"),
	}
	if opts.Servers != nil && opts.MaxAge == 0 {
		p.fail(errors.New("--server says whom --max-age watches; add that"))
	}
	if err := p.finishWithoutArguments(); err != nil {
		return err
	}
	state, err := pipeline.Status(opts)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		err = printJSON(state)
	} else {
		err = printState(os.Stdout, state)
	}
	for _, reason := range state.Reasons {
		sayf("trailctl: %s", reason)
	}
	if len(state.Reasons) > 0 {
		return exit(exitPartial)
	}
	return err
}

func printState(out io.Writer, s pipeline.State) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(name, value string) { fmt.Fprintf(w, "%s\t%s\n", name, terminal.Text(value)) }
	line("trail", s.Trail)
	if s.Continues != "" {
		line("continues", s.Continues)
	}
	if s.Rehearsal {
		s.Registry += " (a local file: a rehearsal, not independent evidence)"
	}
	line("registry", s.Registry)
	for _, holder := range s.Holders {
		line("holder", holder)
	}
	line("calls", humanize.Comma(s.Calls))
	line("other events", humanize.Comma(s.Others))
	if s.Versions > 0 {
		line("second versions", humanize.Comma(s.Versions)+" (registered calls that a later log had with other content)")
	}
	line("checkpoints", fmt.Sprint(s.Checkpoints))
	if s.Orders > 0 {
		line("orders", fmt.Sprint(s.Orders))
	}
	if s.Pruned > 0 {
		line("pruned", fmt.Sprintf("up to checkpoint %d, whose entries are not counted", s.Pruned))
	}
	line("last run", timeOrDash(s.LastRun))
	if s.IsReplica {
		line("pending", "not known: this is a replica")
	} else {
		line("pending", countOf(s.PendingCheckpoints, "checkpoint")+", "+countOf(s.PendingCalls, "call"))
		line("rejected", humanize.Comma(s.Rejected))
	}
	if s.Replica != "" && !s.IsReplica {
		line("replica", fmt.Sprintf("%s, %s pending", s.Replica, countOf(s.PendingReplica, "run")))
	}
	const day = 24 * time.Hour
	if lock := time.Duration(s.LockSeconds) * time.Second; lock%day != 0 {
		line("lock", lock.String())
	} else if lock > 0 {
		line("lock", fmt.Sprintf("%dd", lock/day))
	}
	if s.RunsOpened != nil {
		line("keys open", fmt.Sprintf("%d of %d runs", *s.RunsOpened, s.Checkpoints))
	}
	if len(s.Servers) > 0 {
		fmt.Fprint(w, "\nSERVER\tCALLS\tFIRST\tLAST\n")
	}
	for _, server := range s.Servers {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", terminal.Text(cmp.Or(server.Name, "-")), humanize.Comma(server.Calls), timeOrDash(server.First), timeOrDash(server.Last))
	}
	return w.Flush()
}

func timeOrDash(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Format(time.RFC3339)
}
