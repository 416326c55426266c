package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"trailctl/internal/order"
	"trailctl/internal/output"
	"trailctl/internal/replica"
	"trailctl/internal/spool"
	"trailctl/pipeline"
)

// runOrder has fill draft an order, and signs it. It applies the order, unless --out takes it.
func runOrder(c *cli.Context, fill func(*parser, *order.Draft) error) error {
	p := &parser{Context: c}
	opts, keys := p.applyOptions(), p.keys()
	if p.err != nil {
		return p.err
	}
	v, err := replica.OpenNamed(c.Context, opts.Vault, opts.Registry, opts.Trail)
	if err != nil {
		return err
	}
	defer v.Close()
	if !v.IsFolder() && !c.IsSet("out") {
		return fmt.Errorf("%s is a replica, on which an order can only be signed; add --out, and apply that file on the host", opts.Vault)
	}
	draft, err := order.New(v, keys, c.String("reason"))
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := fill(p, draft); errors.Is(err, order.ErrNothingChosen) {
		sayf("trailctl: %v", err)
		return exit(exitPartial)
	} else if err != nil {
		return err
	}
	if draft.Given && c.IsSet("out") {
		return errors.New("the trail has this order already, so there is nothing to sign")
	} else if draft.Given {
		result, err := pipeline.Resume(c.Context, opts, draft.Kind)
		return sayApplied(c, result, err)
	}
	if _, err := draft.Signer(); err != nil {
		return err
	}
	for _, sentence := range draft.Plan {
		sayf("%s", sentence)
	}
	draft.Confirmed = c.Bool("yes")
	switch {
	case c.IsSet("out"):
		return writeOrder(c, draft)
	case draft.Destroys && !draft.Confirmed:
		return errUnconfirmed
	}
	signed, err := signToSpool(c, draft)
	if err != nil {
		return err
	}
	defer signed.Discard()
	v.Close() // the order may replace files that it has open
	return applyFile(c, opts, signed.File)
}

func writeOrder(c *cli.Context, draft *order.Draft) error {
	err := writeOutputs(c, []output.Format{output.Order}, func(outputs *output.Set) error {
		var files []io.Writer
		for _, file := range outputs.Files {
			files = append(files, file)
		}
		return draft.Sign(c.Context, io.MultiWriter(files...))
	})
	if err == nil {
		sayf("Signed the order. Nothing has changed yet: take it to the host, and run trailctl apply.")
	}
	return err
}

func signToSpool(c *cli.Context, draft *order.Draft) (*spool.File, error) {
	file, err := spool.NewFile("")
	if err != nil {
		return nil, err
	}
	buffer := bufio.NewWriterSize(file, 256<<10)
	if err := cmp.Or(draft.Sign(c.Context, buffer), buffer.Flush()); err != nil {
		file.Discard()
		return nil, err
	}
	return file, nil
}
