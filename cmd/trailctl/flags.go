package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"trailctl/ingest"
	"trailctl/internal/keyfile"
	"trailctl/reconcile"
	"trailctl/register"
	"trailctl/seal"
)

// A flag that several commands have is defined here, once, and means the same in each.

func vaultFlag() cli.Flag {
	return &cli.StringFlag{Name: "vault", Usage: "the vault's folder, `DIR`", TakesFile: true}
}

// readVaultFlag is the vaultFlag of a command that only reads.
func readVaultFlag() cli.Flag {
	return &cli.StringFlag{Name: "vault", Usage: "the vault's folder, `DIR`, or its replica", TakesFile: true}
}

// apiKey is never a flag, which other users of the host could read.
func apiKey() string { return strings.TrimSpace(os.Getenv("LEMMA_API_KEY")) }

func switchFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

func listFlag(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage + "; can be repeated", KeepSpace: true}
}

func jsonFlag() cli.Flag { return switchFlag("json", "write the result to standard output as JSON") }

func trailFlag() cli.Flag { return &cli.StringFlag{Name: "trail", Usage: "accept only the trail `ID`"} }

func keyFlag(purpose string) cli.Flag {
	return listFlag("key", "the private key in `FILE` "+purpose)
}

func scopeFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "since", Usage: "only calls from `TIME` on: 2026-08-26, RFC 3339, now, or 90d for that long ago; UTC if it has no zone"},
		&cli.StringFlag{Name: "until", Usage: "only calls before `TIME`"},
		listFlag("server", "only calls to the server `NAME`"),
		listFlag("host", "only calls that were logged on the host `NAME`"),
	}
}

func trustFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "registry", Usage: "the registry that you trust, a `URL|FILE`", DefaultText: "Lemma's"},
		trailFlag(),
		&cli.StringFlag{Name: "trust-before", Usage: "let nothing vouch that was registered from `TIME` on"},
		listFlag("signer", "demand that `ADDRESS` signed each checkpoint"),
		&cli.StringFlag{Name: "max-lag", Value: "48h", Usage: "a call may be registered this `DURATION` after it was made"},
		&cli.Float64Flag{Name: "rate", Value: register.DefaultRate, Usage: "send at most `N` requests a second"},
	}
}

// A parser reads flags' values, and keeps the first error.
type parser struct {
	*cli.Context
	err error
}

func (p *parser) fail(err error) { p.err = cmp.Or(p.err, err) }

// parse converts a flag's value, if it has one. An empty value, as from an unset shell variable, is an error.
func parse[T any](p *parser, flag string, convert func(string) (T, error)) (value T) {
	if text := p.String(flag); text != "" || p.IsSet(flag) {
		return parseValue(p, flag, text, convert)
	}
	return value
}

func parseEach[T any](p *parser, flag string, convert func(string) (T, error)) (values []T) {
	for _, text := range p.StringSlice(flag) {
		values = append(values, parseValue(p, flag, text, convert))
	}
	return values
}

func parseValue[T any](p *parser, flag, text string, convert func(string) (T, error)) T {
	value, err := convert(text)
	if text == "" {
		err = errors.New("its value is empty")
	}
	if err != nil {
		p.fail(fmt.Errorf("--%s: %w", flag, err))
	}
	return value
}

func (p *parser) vault() string {
	if p.String("vault") == "" {
		p.fail(fmt.Errorf("name the vault's folder with --vault; see %s --help", p.Command.HelpName))
	}
	return p.String("vault")
}

func (p *parser) text(flag string) string {
	return parse(p, flag, asText)
}

func (p *parser) texts(flag string) []string { return parseEach(p, flag, asText) }

func asText(text string) (string, error) { return text, nil }

func (p *parser) keys() []seal.PrivateKey { return parseEach(p, "key", keyfile.Read) }

// started is what every relative time counts from.
var started = time.Now().UTC().Truncate(time.Millisecond)

func (p *parser) time(flag string) time.Time {
	return parse(p, flag, func(text string) (time.Time, error) {
		if strings.EqualFold(text, "now") {
			return started, nil
		}
		if ago, err := parseDuration(text); err == nil {
			return started.Add(-ago), nil
		}
		t, err := ingest.ParseTime(text, time.UTC)
		return t.UTC(), err
	})
}

func (p *parser) scope() reconcile.Scope {
	return reconcile.Scope{Since: p.time("since"), Until: p.time("until"), Servers: p.StringSlice("server"), Hosts: p.StringSlice("host")}
}

func (p *parser) trust() reconcile.Trust {
	return reconcile.Trust{
		Registry: p.text("registry"), Trail: p.text("trail"), Before: p.time("trust-before"),
		Signers: parseEach(p, "signer", seal.ParseAddress), MaxLag: parse(p, "max-lag", parseDuration), Rate: p.Float64("rate"),
		Cache: p.text("cache"),
	}
}

// finishWithoutArguments returns the first error. A file name is one, since it is probably a misplaced value of a flag.
func (p *parser) finishWithoutArguments() error {
	if p.Args().Present() {
		p.fail(fmt.Errorf("unexpected argument %q; see %s --help", p.Args().First(), p.Command.HelpName))
	}
	return p.err
}

// parseDuration reads Go's durations, and days: 90m, 36h, 7d, 1d12h.
func parseDuration(text string) (time.Duration, error) {
	hours := regexp.MustCompile(`[0-9.]+d`).ReplaceAllStringFunc(text, func(days string) string {
		n, err := strconv.ParseFloat(days[:len(days)-1], 64)
		if err != nil {
			return days // which ParseDuration refuses
		}
		return strconv.FormatFloat(24*n, 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(hours)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a length of time; write it like 90m, 36h or 7d", text)
	}
	return d, nil
}

func cacheFlag() cli.Flag {
	return &cli.StringFlag{Name: "cache", Usage: "keep in `FILE`, off the vault's host, what the registry confirmed, and ask only for what is new", TakesFile: true}
}

// writerFlags are those of every command that adds a run.
func writerFlags() []cli.Flag {
	return []cli.Flag{
		trailFlag(),
		&cli.StringFlag{Name: "issuer-key", Usage: "sign the checkpoint with the private key in `FILE`", TakesFile: true},
	}
}

func (p *parser) issuerKey() *seal.PrivateKey {
	return parse(p, "issuer-key", func(path string) (*seal.PrivateKey, error) {
		key, err := keyfile.Read(path)
		return &key, err
	})
}
