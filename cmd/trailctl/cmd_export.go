package main

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"trailctl/internal/output"
	"trailctl/reconcile"
	"trailctl/seal"
)

func exportCommand() *cli.Command {
	command := &cli.Command{
		Name:  "export",
		Usage: "write receipts that an outsider can verify",
		Description: `Writes one line of JSON for each chosen call, with the proof that leads from it
to a checkpoint. It shows the call's time, server, tool, actor and outcome, or
what --reveal names. With --key it shows all, and the original events come too.

--complete adds proof that no other call of the period fits. Of any other call it
shows only its time, or the one filtered field; for an actor, only the pseudonym.
No registry is asked unless --registry names one.

Examples:
  trailctl export --vault vault --actor agent:ops-bot --key holder.key --recipient PUBKEY --out receipts.jsonl
  trailctl export --vault vault --complete --since 2026-08-26 --until 2026-08-27 --tool export_table --out proof.jsonl

Exit codes: 0 written; 1 part of the vault is damaged, and the rest was written;
2 could not run; 3 no call was chosen, no --key opens some of them, or some
are in format 1 and cannot show as little as --reveal names. With --complete, no
call is a proof of absence, and 3 means that the proof has a gap.`,
		Flags: slices.Concat(selectionFlags("adds the original events"), []cli.Flag{
			listFlag("reveal", "show only `FIELD,...`: ts, server, tool, actor, outcome, subject; or all"),
			switchFlag("complete", "prove that no other call from --since to --until fits"),
			&cli.StringFlag{Name: "recipient", Usage: "seal the receipts to the public key `PUBKEY`"},
		}, outputFlags(receiptFormats)),
		Action: runExport,
	}
	flagNamed(command, "registry").(*cli.StringFlag).DefaultText = "none"
	return command
}

var receiptFormats = []output.Format{output.JSONL}

func runExport(c *cli.Context) error {
	bar := &progress{}
	p := &parser{Context: c}
	opts := reconcile.ExportOptions{Selection: p.selection(bar, "exporting"), Recipient: parse(p, "recipient", seal.ParsePublicKey), Complete: c.Bool("complete")}
	for _, list := range c.StringSlice("reveal") {
		opts.Reveal = append(opts.Reveal, strings.Split(list, ",")...)
	}
	if err := p.finishWithoutArguments(); err != nil {
		return err
	}
	var result reconcile.Exported
	err := writeOutputs(c, receiptFormats, func(outputs *output.Set) (err error) {
		defer bar.clear()
		result, err = reconcile.Export(c.Context, opts, jsonLines(outputs.Files))
		return err
	})
	if err != nil {
		return err
	}
	sayf("Wrote %s of trail %s.", countOf(result.Receipts, "receipt"), result.Trail)
	if result.Proves != "" {
		sayf("With them is proof that %s", result.Proves)
	}
	if result.Format1 > 0 && opts.Reveal == nil {
		sayf("warning: %s of them are in format 1 and show all, with hashes from which a short argument can be guessed", humanize.Comma(result.Format1))
	}
	partial := true
	switch {
	case result.Format1 > 0 && opts.Reveal != nil:
		sayf("trailctl: left out %s in format 1, whose receipts cannot withhold a field; --reveal all writes them", countOf(result.Format1, "call"))
	case result.Unopened > 0:
		sayf("trailctl: %s of them have no events, because no --key opens their run", humanize.Comma(result.Unopened))
	case result.Receipts == 0 && !opts.Complete:
		sayf(nothingChosen)
	default:
		partial = false
	}
	return sayAccount(result.Account, partial)
}

// jsonLines writes whole lines of JSON to every output.
type jsonLines []*output.File

func (files jsonLines) Write(lines []byte) (int, error) {
	if !slices.ContainsFunc(files, func(f *output.File) bool { return !f.Abandoned() }) {
		return 0, output.ErrAbandoned
	}
	safe := output.SafeJSON(lines)
	for _, file := range files {
		if _, err := file.Write(safe); err != nil {
			return 0, err
		}
	}
	return len(lines), nil
}
