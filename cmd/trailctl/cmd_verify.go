package main

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"trailctl/reconcile"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "check receipts against the registry",
		ArgsUsage: "RECEIPTS",
		Description: `Needs no vault and no API key. RECEIPTS is what export wrote, or the lines that
users of Lemma's SDK keep: {docHash, randomness, record}, or with --key
{docHash, randomness, ciphertext}. Those have no trail, so give --trust-before.
It says what the file proves. A proof of completeness must reach the registry's
last checkpoint, or the last one from before --trust-before.

Example:
  trailctl verify --registry https://registry.example --trail ID receipts.jsonl

Exit codes: 0 all intact; 1 tampering found; 2 could not run; 3 not everything
could be vouched for.`,
		Flags:  slices.Concat(trustFlags(), []cli.Flag{keyFlag("opens sealed receipts and records")}, evidenceFlags()),
		Action: runVerify,
	}
}

func runVerify(c *cli.Context) error {
	p := &parser{Context: c}
	opts := reconcile.VerifyOptions{Name: c.Args().First(), Trust: p.trust(), Keys: p.keys(), All: c.Bool("all")}
	if p.err != nil {
		return p.err
	}
	if c.NArg() != 1 {
		return errors.New("name one file of receipts, or - for standard input")
	}
	file, err := openInput(opts.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	bar := &progress{}
	size := int64(-1)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	opts.Receipts, opts.Progress = file, func(done int64) { bar.bytes("verifying", done, size) }
	return writeEvidence(c, func(emit func(reconcile.Finding) error) (reconcile.Summary, error) {
		defer bar.clear()
		return reconcile.Verify(c.Context, opts, emit)
	})
}
