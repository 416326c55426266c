package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"trailctl/internal/order"
	"trailctl/reconcile"
	"trailctl/seal"
)

const orderHelp = `

On the live vault the order applies at once, also beside backfill --follow. With
--out it is only signed, on any copy or replica, for trailctl apply on the host.

Exit codes: 0 done; 1 the vault is damaged, rolled back or forked; 2 could not run,
or --yes is needed; 3 done in part, and the message says what is left.`

func orderCommand(command *cli.Command, draft func(*parser, *order.Draft) error) *cli.Command {
	command.Description += orderHelp
	command.Flags = slices.Concat([]cli.Flag{
		vaultFlag(),
		keyFlag("is a holder's, and signs the order"),
		&cli.StringFlag{Name: "reason", Usage: "say why, as `TEXT`; it is kept for good, and every report shows it"},
	}, command.Flags, []cli.Flag{
		switchFlag("yes", "go ahead, even if that destroys data"),
		&cli.StringSliceFlag{Name: "out", Aliases: []string{"o"}, TakesFile: true, KeepSpace: true, Usage: "write the signed order to `FILE`, and change nothing"},
		switchFlag("force", "replace that file if it exists"),
	}, applyFlags())
	command.Action = func(c *cli.Context) error { return runOrder(c, draft) }
	return command
}

func explainCommand() *cli.Command {
	return orderCommand(&cli.Command{
		Name: "explain", Usage: "account for findings, so that later checks pass", ArgsUsage: "FINDINGS.jsonl",
		Description: `Exactly those findings are "explained" from now on. They are still listed, with the reason.

Example:
  trailctl explain findings.jsonl --vault vault --key holder.key --reason 'Splunk lost a bucket'`,
	}, func(p *parser, d *order.Draft) error {
		if p.NArg() != 1 {
			return errors.New("name one file of findings, as reconcile --out FINDINGS.jsonl writes it, or -")
		}
		name := p.Args().First()
		table, err := openInput(name)
		if err != nil {
			return err
		}
		defer table.Close()
		if err := d.Explain(p.Context.Context, table); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

func eraseCommand() *cli.Command {
	return orderCommand(&cli.Command{
		Name: "erase", Usage: "destroy some calls' fields and events, and keep the trail sound",
		Description: `Destroys the entries that meet all the conditions, and those that are joined to them.
Without --yes it only says what it would destroy.

Example:
  trailctl erase --vault vault --key holder.key --actor user:4711 --reason 'request 2026-114' --yes`,
		Flags: append([]cli.Flag{
			listFlag("actor", "only entries of the actor `ID`"),
			&cli.StringFlag{Name: "match", Usage: "only entries with an event that matches `REGEX`"},
		}, scopeFlags()...),
	}, func(p *parser, d *order.Draft) error {
		chosen := reconcile.Selection{Scope: p.scope(), Actors: p.texts("actor"), Match: parse(p, "match", regexp.Compile)}
		choice, err := chosen.Choice()
		p.fail(err)
		if err := p.finishWithoutArguments(); err != nil {
			return err
		}
		if !slices.ContainsFunc([]string{"actor", "match", "since", "until", "server", "host"}, p.IsSet) {
			return errors.New("say what to erase, with --actor, --match or a scope")
		}
		if slices.ContainsFunc(chosen.Actors, func(actor string) bool { return strings.Contains(d.Reason, actor) }) {
			sayf("warning: --reason names the actor, and is kept for good")
		}
		return d.Erase(p.Context.Context, choice)
	})
}

func pruneCommand() *cli.Command {
	return orderCommand(&cli.Command{
		Name: "prune", Usage: "set how long runs are kept",
		Description: `Sets a standing rule, which this command and each later backfill apply. A pruned
run keeps only its statements. Without --yes it only says what it would destroy.

Example:
  trailctl prune --vault vault --key holder.key --keep 400d --reason 'retention policy' --yes`,
		Flags: []cli.Flag{&cli.StringFlag{Name: "keep", Usage: "keep each run for `DURATION` after it was registered, such as 400d"}},
	}, func(p *parser, d *order.Draft) error {
		keep := parse(p, "keep", parseDuration)
		if err := p.finishWithoutArguments(); err != nil {
			return err
		}
		if keep == 0 {
			return errors.New("say how long runs are kept, such as --keep 400d")
		}
		return d.Prune(keep)
	})
}

func rekeyCommand() *cli.Command {
	return orderCommand(&cli.Command{
		Name: "rekey", Usage: "name the trail's holders",
		Description: `Names all the holders from now on. Each can open all events, old and new, and give orders.

Example:
  trailctl rekey --vault vault --key holder.key --holder PUBKEY --holder PUBKEY --reason 'yearly change'`,
		Flags: []cli.Flag{listFlag("holder", "the public key `PUBKEY` is a holder")},
	}, func(p *parser, d *order.Draft) error {
		holders := parseEach(p, "holder", seal.ParsePublicKey)
		for _, more := range p.Args().Slice() { // as in --holder A B
			holders = append(holders, parseValue(p, "holder", more, seal.ParsePublicKey))
		}
		if p.err != nil {
			return p.err
		}
		return d.Rekey(holders)
	})
}
