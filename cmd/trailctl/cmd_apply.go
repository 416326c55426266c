package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"trailctl/internal/order"
	"trailctl/internal/trail"
	"trailctl/pipeline"
)

func applyCommand() *cli.Command {
	return &cli.Command{
		Name:      "apply",
		Usage:     "take in an order that was signed elsewhere",
		ArgsUsage: "FILE",
		Description: `Checks the order that explain, erase, prune or rekey wrote with --out, adds it to
the trail, and carries it out. It needs no holder's key, and can be run again.

Example:
  trailctl apply --vault vault erase.order

Exit codes: 0 done; 1 the vault is damaged, rolled back or forked; 2 could not run,
or the order does not count; 3 done in part, and the message says what is left.`,
		Flags: slices.Concat([]cli.Flag{vaultFlag(), switchFlag("yes", "go ahead with an order that destroys data, and was signed without --yes")}, applyFlags()),
		Action: func(c *cli.Context) error {
			p := &parser{Context: c}
			opts := p.applyOptions()
			if c.NArg() != 1 {
				p.fail(errors.New("name one order, as --out wrote it"))
			}
			if p.err != nil {
				return p.err
			}
			file, err := os.Open(c.Args().First())
			if err != nil {
				return err
			}
			defer file.Close()
			if err = applyFile(c, opts, file); err != nil && !errors.As(err, new(exit)) {
				err = fmt.Errorf("%s: %w", file.Name(), err)
			}
			return err
		},
	}
}

func applyFlags() []cli.Flag {
	return slices.Concat(writerFlags(), uploadFlags(), []cli.Flag{
		&cli.StringFlag{Name: "registry", Usage: "the trail's registry, a `URL|FILE`, which tells a replica's true runs from forged ones"},
		jsonFlag(),
	})
}

func (p *parser) applyOptions() pipeline.Options {
	return pipeline.Options{Vault: p.vault(), Trail: p.text("trail"), Registry: p.text("registry"), IssuerKey: p.issuerKey(), Upload: uploadOptions(p.Context, &progress{})}
}

var errUnconfirmed = errors.New("nothing was changed; this cannot be undone, so add --yes to go ahead")

func applyFile(c *cli.Context, opts pipeline.Options, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	signed, err := order.Read(file, info.Size())
	if err != nil {
		return err
	}
	if signed.NeedsConsent() && !c.Bool("yes") {
		sayf("%s", signed.Terms.Describe())
		return errUnconfirmed
	}
	result, err := pipeline.Apply(c.Context, opts, signed)
	return sayApplied(c, result, err)
}

func sayApplied(c *cli.Context, result pipeline.Applied, err error) error {
	if result.Checkpoint == 0 {
		return err
	}
	if result.Repeated {
		sayf("The trail has this order already.")
	}
	sayf("Checkpoint %d has the %s order. %s", result.Checkpoint, result.Kind, result.What)
	if result.Kind == string(trail.Prune) {
		sayf("So far %s pruned.", countOf(result.Pruned, "run"))
	}
	for _, reason := range result.Reasons {
		sayf("Not finished: %s", reason)
	}
	if c.Bool("json") {
		err = errors.Join(err, printJSON(result))
	}
	if err == nil && len(result.Reasons) > 0 {
		return exit(exitPartial)
	}
	return err
}
