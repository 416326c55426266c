package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"trailctl/ingest"
	"trailctl/internal/splunk"
	"trailctl/pipeline"
)

func splunkFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "splunk", Usage: "read from the Splunk whose management port is at `URL`, with the token in SPLUNK_TOKEN"},
		&cli.StringFlag{Name: "search", Usage: "the search for Splunk to run, in `SPL`"},
		&cli.StringFlag{Name: "ca-cert", Usage: "trust for Splunk only the authorities in the PEM `FILE`", TakesFile: true},
		&cli.StringFlag{Name: "splunk-fingerprint", Usage: "trust for Splunk only the certificate with this `SHA256`"},
		&cli.StringFlag{Name: "splunk-timeout", Value: "10m", Usage: "give up when Splunk sends nothing for this `DURATION`"},
	}
}

// splunk returns the search that the flags name, or nil.
func (p *parser) splunk() *splunk.Search {
	if !p.IsSet("splunk") {
		for _, flag := range splunkFlags() {
			if name := flag.Names()[0]; p.IsSet(name) {
				p.fail(fmt.Errorf("--%s is for a pull from Splunk; add --splunk URL, or drop it", name))
			}
		}
		return nil
	}
	search, err := splunk.NewSearch(splunk.Options{
		URL: p.text("splunk"), SPL: p.text("search"), Timeout: parse(p, "splunk-timeout", parseDuration),
		Token: strings.TrimSpace(os.Getenv("SPLUNK_TOKEN")), // never a flag, which other users of the host could read
		Trust: splunk.Trust{Roots: parse(p, "ca-cert", splunk.ReadRoots), Pinned: parse(p, "splunk-fingerprint", splunk.ParseFingerprint)},
	})
	p.fail(err)
	return search
}

// pulling shows the progress of a pull, whose size nobody knows.
func (p *progress) pulling(done int64) { p.bytes("pulling", done, -1) }

func splunkInput(stream *splunk.Stream, bar *progress) ingest.Input {
	input := stream.Input()
	input.Progress = bar.pulling
	return input
}

func sayPulled(pull pipeline.Pull) {
	from := "the beginning"
	if !pull.From.IsZero() {
		from = pull.From.Format(time.RFC3339)
	}
	sayf("Asked Splunk for what it indexed from %s to %s.", from, pull.Until.Format(time.RFC3339))
	if !pull.Whole {
		sayf("The pull is incomplete. What came is stored, and the next backfill asks for all of it again.")
	}
}
