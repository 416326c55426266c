package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"trailctl/pipeline"
	"trailctl/seal"
)

func initCommand() *cli.Command {
	return &cli.Command{
		Name:  "init",
		Usage: "make a vault and print its trail id",
		Description: `Keep the trail id away from this host: after an incident it is what shows that
the vault is the real one.

Example:
  trailctl init --vault /var/lib/trailctl/vault --registry https://registry.example --holder PUBKEY

Exit codes: 0 made; 2 could not make it.`,
		Flags:  append([]cli.Flag{vaultFlag()}, initFlags()...),
		Action: runInit,
	}
}

func initFlags() []cli.Flag {
	return append([]cli.Flag{
		&cli.StringFlag{Name: "registry", Usage: "register with this `URL|FILE`", DefaultText: "Lemma's if LEMMA_API_KEY is set, else DIR.registry"},
		&cli.StringSliceFlag{Name: "holder", Usage: "seal calls to the public key `PUBKEY`; can be repeated", DefaultText: "a new vault writes a key to DIR.key"},
		&cli.StringFlag{Name: "issuer", Usage: "the issuer `ID` that the registry shows", DefaultText: pipeline.DefaultIssuer},
		switchFlag("checkpoint-only", "register one checkpoint a run, and no document per call"),
		switchFlag("public-actors", "show the registry actors' names, not pseudonyms"),
		&cli.Int64Flag{Name: "chain-id", Usage: "ask the registry to anchor on chain `N`", DefaultText: "none"},
		&cli.StringFlag{Name: "continues", Usage: "record that this trail takes over from the trail `ID`"},
		&cli.StringFlag{Name: "reason", Usage: "say why, as `TEXT`, with --continues"},
	}, replicaFlags()...)
}

func (p *parser) initOptions() pipeline.InitOptions {
	opts := pipeline.InitOptions{
		Vault: p.vault(), Registry: p.text("registry"), Issuer: p.text("issuer"),
		CheckpointOnly: p.Bool("checkpoint-only"), PublicActors: p.Bool("public-actors"), ChainID: p.Int64("chain-id"),
		Continues: p.text("continues"), Reason: p.text("reason"),
		Replica: p.text("replica"), Lock: parse(p, "lock", parseDuration),
	}
	if holders := parseEach(p, "holder", seal.ParsePublicKey); holders != nil {
		opts.Holder, opts.MoreHolders = holders[0], holders[1:]
	}
	if opts.Registry == "" && apiKey() != "" {
		opts.Registry = pipeline.Hosted
	}
	return opts
}

func runInit(c *cli.Context) error {
	p := &parser{Context: c}
	opts := p.initOptions()
	if err := p.finishWithoutArguments(); err != nil {
		return err
	}
	created, err := pipeline.Init(opts)
	if err != nil {
		return err
	}
	sayCreated(opts.Vault, created)
	if created.Rehearsal {
		sayf("Its registry is the local file %s, so its results are a rehearsal and not independent evidence.", created.Registry)
	}
	_, err = fmt.Println(created.Trail)
	return err
}

func sayCreated(vault string, created pipeline.Created) {
	sayf("Made the vault %s for trail %s. Keep that id away from this host.", vault, created.Trail)
	if created.KeyFile != "" {
		sayf("The holder's private key is in %s. Move it off this host: backfill does not need it.", created.KeyFile)
	}
}
