package main

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"trailctl/internal/output"
)

// outputFlags are the flags of a command that can write these formats. The first is its default.
func outputFlags(formats []output.Format) []cli.Flag {
	return []cli.Flag{
		&cli.StringSliceFlag{Name: "out", Aliases: []string{"o"}, TakesFile: true, KeepSpace: true,
			Usage: "write to `FILE`, or - for standard output; repeat it for several formats at once"},
		&cli.StringFlag{Name: "format", DefaultText: "by --out's extension, else " + string(formats[0]),
			Usage: "write `FORMAT`: " + output.Names(formats)},
		switchFlag("force", "replace output files that already exist"),
	}
}

// inputPaths lists the files and folders that a command was given to read. No output may touch them.
func inputPaths(c *cli.Context) []string {
	return slices.Concat(c.Args().Slice(), c.StringSlice("key"), c.StringSlice("shapes"),
		[]string{c.String("vault"), c.String("registry"), c.String("cache"), c.String("issuer-key"), c.String("ca-cert")})
}

// writeOutputs opens what outputFlags name, and keeps the files only if write succeeds.
func writeOutputs(c *cli.Context, formats []output.Format, write func(*output.Set) error) error {
	outputs, err := output.Open(output.Request{
		Paths:   c.StringSlice("out"),
		Format:  c.String("format"),
		Formats: formats,
		Summary: c.String("summary"),
		Force:   c.Bool("force"),
		Inputs:  inputPaths(c),
	})
	if err != nil {
		return err
	}
	defer outputs.Discard()
	if err := write(outputs); errors.Is(err, output.ErrAbandoned) {
		return nil // as after "| head"
	} else if err != nil {
		return err
	}
	return outputs.Commit()
}
