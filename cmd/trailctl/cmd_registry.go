package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"trailctl/internal/registry"
)

func registryCommand() *cli.Command {
	return &cli.Command{
		Name:  "registry",
		Usage: "run the local registry over HTTP",
		Action: func(*cli.Context) error {
			return errors.New("registry has one command, serve; see trailctl registry serve --help")
		},
		Subcommands: []*cli.Command{{
			Name:  "serve",
			Usage: "answer Lemma's two document routes from a file",
			Description: `Serves a registry for a second host or a closed network, and prints its URL.
The first write to a docHash wins. Writes need the key in LEMMA_API_KEY; reads need none.
trailctl sends its key to another host only over HTTPS, so give --tls-cert and --tls-key
with any --listen that is not loopback.

Example:
  LEMMA_API_KEY=$(cat api.key) trailctl registry serve --db registry.db

Exit codes: 0 stopped by a signal; 2 could not run.`,
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "db", TakesFile: true, Usage: "keep the documents in `FILE`, which is made if need be"},
				&cli.StringFlag{Name: "listen", Value: "127.0.0.1:8787", Usage: "listen on `HOST:PORT`; port 0 picks a free one"},
				&cli.StringFlag{Name: "tls-cert", TakesFile: true, Usage: "serve HTTPS with the PEM certificate in `FILE`"},
				&cli.StringFlag{Name: "tls-key", TakesFile: true, Usage: "the certificate's private key, a PEM `FILE`"},
				switchFlag("read-only", "refuse all writes; needs no API key"),
			},
			Action: runServe,
		}},
	}
}

func runServe(c *cli.Context) error {
	config := registry.Config{
		Path: c.String("db"), Listen: c.String("listen"), CertFile: c.String("tls-cert"), KeyFile: c.String("tls-key"), Warnf: sayf,
	}
	if !c.Bool("read-only") {
		config.APIKey = apiKey()
	}
	switch {
	case config.Path == "" || c.Args().Present():
		return errors.New("name the registry's file with --db")
	case config.APIKey == "" && !c.Bool("read-only"):
		return errors.New("set LEMMA_API_KEY to the key that writers must send, or give --read-only")
	}
	return registry.Serve(c.Context, config, func(url string) {
		sayf("Serving %s, listening on %s", config.Path, url)
		fmt.Println(url)
	})
}
