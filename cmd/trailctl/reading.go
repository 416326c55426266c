package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"trailctl/ingest"
)

// readingFlags are the flags of every command that reads logs.
func readingFlags() []cli.Flag {
	return []cli.Flag{
		listFlag("map", "find ts, server, tool, actor, args, argsHash, outcome or id at a dotted path: `FIELD=PATH`"),
		listFlag("set", "give server, actor, tool or outcome a value where the event has none, or a raw file its host: `FIELD=VALUE`"),
		&cli.StringFlag{Name: "timezone", Usage: "the `ZONE` of times that do not settle their own, such as Europe/Berlin or +05:30"},
		listFlag("shapes", "take a selector and a mapping for each kind of event from the JSON `FILE`"),
		listFlag("drop", "take the field at `PATH`, which a shipper added, out of each event before it is hashed"),
	}
}

func readingOptions(c *cli.Context) (opts ingest.Options, err error) {
	opts.Timezone, opts.Drop = c.String("timezone"), c.StringSlice("drop")
	if opts.Map, err = choices(c, "map"); err != nil {
		return opts, err
	}
	if opts.Set, err = choices(c, "set"); err != nil {
		return opts, err
	}
	for _, path := range c.StringSlice("shapes") {
		content, err := os.ReadFile(path)
		if err != nil {
			return opts, fmt.Errorf("--shapes: %w", err)
		}
		shapes := strings.TrimPrefix(string(content), "\ufeff")
		if err := (ingest.Options{Shapes: []string{shapes}}).Validate(); err != nil {
			return opts, fmt.Errorf("%s: %w", path, err)
		}
		opts.Shapes = append(opts.Shapes, shapes)
	}
	return opts, opts.Validate()
}

func choices(c *cli.Context, flag string) (all []ingest.Choice, err error) {
	for _, text := range c.StringSlice(flag) {
		choice, err := ingest.ParseChoice(text)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
		all = append(all, choice)
	}
	return all, nil
}

// openInput opens a file, or returns standard input for "-".
func openInput(name string) (*os.File, error) {
	if name == "-" {
		return os.Stdin, nil
	}
	return os.Open(name)
}

// saySources prints what was wrong with the inputs.
func saySources(sources []ingest.Source) {
	for _, s := range sources {
		for _, warning := range s.Warnings {
			sayf("warning: %s", warning)
		}
		if s.Dropped > 0 {
			sayf("warning: %s: the recorder could not write %d calls", s.Name, s.Dropped)
		}
		for _, reason := range s.Incomplete {
			sayf("incomplete: %s", reason)
		}
		if s.Unrecognised != "" {
			sayf("not recognised: %s", s.Unrecognised)
		}
	}
}

// logs returns the inputs that the arguments name, with one progress bar over them all.
func (p *parser) logs(bar *progress) ([]ingest.Input, ingest.Options) {
	reading, err := readingOptions(p.Context)
	var inputs []ingest.Input
	if err == nil && p.Args().Present() {
		inputs, err = ingest.Expand(p.Args().Slice())
	}
	p.fail(err)
	var total int64
	for i, input := range inputs {
		before := total
		inputs[i].Progress = func(done int64) { bar.bytes("reading", before+done, total) }
		total += input.Size
		if before < 0 || input.Size < 0 {
			total = -1
		}
	}
	return inputs, reading
}
