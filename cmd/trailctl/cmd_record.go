package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"trailctl/internal/recorder"
)

func recordCommand() *cli.Command {
	return &cli.Command{
		Name:      "record",
		Usage:     "run an MCP server and log its tool calls",
		ArgsUsage: "-- COMMAND [ARG...]",
		Description: `Runs a stdio MCP server, passes its traffic and signals through unchanged, and
appends one line for each tool call to a private file that backfill reads.
A log that fails or stalls never fails or delays a call: records are dropped and counted.

Example:
  trailctl record --log calls.jsonl --server files --actor agent:ops -- ./files-server --root /srv

Exit codes: the server's own; 2 if it could not be started.`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "log", TakesFile: true, Usage: "append to `FILE`, which several recorders can share"},
			&cli.StringFlag{Name: "server", Usage: "the server's `NAME` in the log"},
			&cli.StringFlag{Name: "actor", Usage: "the caller's `ID` in the log"},
		},
		Action: func(c *cli.Context) error {
			switch {
			case c.String("log") == "" || c.String("log") == "-":
				return errors.New("give --log a file to append to; standard output belongs to the server")
			case c.String("server") == "":
				return errors.New("give --server the name that the log should use for this server")
			case !c.Args().Present():
				return errors.New("give the server's command after --")
			}
			server, err := recorder.Run(c.Context, recorder.Options{
				Command: c.Args().Slice(), Log: c.String("log"), Server: c.String("server"), Actor: c.String("actor"), Warnf: sayf,
			})
			if err != nil {
				return err
			}
			return exit(recorder.EndLike(server))
		},
	}
}
