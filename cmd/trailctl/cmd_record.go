package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"trailctl/internal/recorder"
)

func recordCommand() *cli.Command {
	return &cli.Command{
		Name:      "record",
		Usage:     "stand in front of an MCP server and log its tool calls",
		ArgsUsage: "[-- COMMAND [ARG...]]",
		Description: `Passes an MCP server's traffic through unchanged, and appends its tool calls,
resource reads and prompt requests to a private file that backfill reads. It runs
a stdio server's COMMAND, or is a reverse proxy for an HTTP server and prints its URL.
A log that fails or stalls never fails or delays a call: records are dropped and counted.

Example:
  trailctl record --log calls.jsonl --server files --actor agent:ops -- ./files-server --root /srv
  trailctl record --log calls.jsonl --server crm --listen 8080 --upstream http://127.0.0.1:3000/mcp

Exit codes: a stdio server's own; 0 if the proxy is stopped by a signal; 2 could not start.`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "log", TakesFile: true, Usage: "append to `FILE`, which several recorders can share"},
			&cli.StringFlag{Name: "server", Usage: "the server's `NAME` in the log"},
			&cli.StringFlag{Name: "actor", Usage: "the caller's `ID` in the log, where --actor-from finds none"},
			&cli.StringFlag{Name: "listen", Usage: "take HTTP requests at `ADDR`: a port on loopback, or HOST:PORT; port 0 picks a free one"},
			&cli.StringFlag{Name: "upstream", Usage: "forward them to the server at `URL`"},
			&cli.StringFlag{Name: "actor-from", Usage: "name the caller from `SOURCE`: header:NAME, or jwt:CLAIM of the bearer token, which is not verified"},
			&cli.StringSliceFlag{Name: "allow-host", Usage: "accept `NAME` in the Host and Origin headers, beside loopback; can be repeated"},
		},
		Action: runRecord,
	}
}

func runRecord(c *cli.Context) error {
	opts := recorder.Options{Log: c.String("log"), Server: c.String("server"), Actor: c.String("actor"), Warnf: sayf}
	proxies := c.IsSet("listen") || c.IsSet("upstream") || c.IsSet("actor-from") || c.IsSet("allow-host")
	switch {
	case opts.Log == "" || opts.Log == "-":
		return errors.New("give --log a file to append to; standard output belongs to the server")
	case opts.Server == "":
		return errors.New("give --server the name that the log should use for this server")
	case proxies && c.Args().Present():
		return errors.New("--listen, --upstream, --actor-from and --allow-host are for an HTTP server, which runs by itself; drop them or the command")
	case proxies:
		return recordHTTP(c, opts)
	case !c.Args().Present():
		return errors.New("give the server's command after --, or --listen and --upstream for an HTTP server")
	}
	server, err := recorder.Run(c.Context, c.Args().Slice(), opts)
	if err != nil {
		return err
	}
	return exit(recorder.EndLike(server))
}

func recordHTTP(c *cli.Context, opts recorder.Options) (err error) {
	route := recorder.Route{Listen: c.String("listen"), Upstream: c.String("upstream"), AllowHosts: c.StringSlice("allow-host")}
	if route.Listen == "" || route.Upstream == "" {
		return errors.New("give both --listen and --upstream to record an HTTP server")
	}
	if c.IsSet("actor-from") {
		if route.ActorFrom, err = recorder.ParseActorSource(c.String("actor-from")); err != nil {
			return fmt.Errorf("--actor-from: %w", err)
		}
	}
	return recorder.Serve(c.Context, route, opts, func(url string) {
		sayf("Recording %s to %s. Point its clients at %s", opts.Server, opts.Log, url)
		fmt.Println(url)
	})
}
