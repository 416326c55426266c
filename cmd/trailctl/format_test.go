package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"trailctl/ingest"
)

// testdata/format-1 was stored by the first release. Never make it again:
// every later version must open it as it is.
func TestFormat1(t *testing.T) {
	const calls = 17
	l := newLab(t)
	l.check(os.CopyFS(l.path("old"), os.DirFS("testdata/format-1")))
	l.dir = l.path("old")
	keys := []string{"--key", "holder.key", "--key", "second.key"}
	trust := []string{
		"--registry", "vault.registry", "--trail", fixtureTrail, "--trust-before", "2027-01-03",
		"--signer", fixtureSigner, "--all", "--format", "jsonl",
	}
	for _, check := range [][]string{{"reconcile", "--vault", "vault", "--each", "logs"}, {"verify", "receipts.jsonl"}} {
		if got := l.must(0, slices.Concat(check, trust, keys)...).stdout; strings.Count(got, `"verdict":"intact"`) != calls {
			t.Errorf("%s:\n%s", check[0], got)
		}
	}
	l.status(0, keys...)
	if got := l.must(0, append([]string{"export", "--vault", "vault"}, keys...)...).stdout; got != l.read("receipts.jsonl") {
		t.Errorf("the receipts changed:\n%s", got)
	}

	// The mapping is part of the format: these logs must still give these records.
	l.must(0, "backfill", "--vault", "new", "--init", "--registry", "new.registry", "logs/1-plain.jsonl", "logs/2-splunk.json", "logs/3-gateways.log")
	l.must(0, "backfill", "--vault", "new", "logs/4-other.jsonl", "--map", "ts=when", "--map", "tool=op.name", "--set", "server=mapped", "--timezone", "Asia/Tokyo")
	records := func(receipts string) (all []ingest.Record) {
		for line := range strings.Lines(receipts) {
			type receipt struct {
				Record ingest.Record `json:"record"`
			}
			all = append(all, decodeJSON[receipt](l, line).Record)
		}
		return all
	}
	now := records(l.must(0, "export", "--vault", "new").stdout)
	for _, record := range records(l.read("receipts.jsonl")) {
		if !slices.Contains(now, record) || len(now) != calls {
			t.Errorf("no longer among the %d records: %s", len(now), record.AppendJSON(nil))
		}
	}

	l.keygen("issuer.key")
	l.says(l.must(0, "backfill", "--vault", "vault", "--issuer-key", "issuer.key", "logs").stderr, "0 new, 17 already")
}
