package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"trailctl/ingest"
	"trailctl/internal/event"
	"trailctl/reconcile"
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
	now := records(l.must(0, "export", "--vault", "new", "--reveal", "all").stdout)
	for _, record := range records(l.read("receipts.jsonl")) {
		if record.EventHash.IsZero() {
			continue // a lone response is an other event
		}
		if text := record.ArgsHash; text != "" && len(text) < 32 { // too short for a hash
			record.ArgsHash = event.HashOf([]byte(text)).String()
		}
		if !slices.Contains(now, record) || len(now) != calls-1 {
			t.Errorf("no longer among the %d records: %s", len(now), record.AppendJSON(nil))
		}
	}

	l.keygen("issuer.key")
	for range 2 {
		l.says(l.must(0, "backfill", "--vault", "vault", "--issuer-key", "issuer.key", "logs").stderr, "0 new, 16 already")
	}
	l.must(0, "backfill", "--vault", "vault", "--issuer-key", "issuer.key", l.write("logs/5-later.jsonl", l.calls(0, 2)))
	l.says(l.read("vault/runs/000007/checkpoint.json"), `"format":2`)
	pinned := []string{"--registry", "vault.registry", "--trail", fixtureTrail, "--all", "--format", "jsonl"}
	l.must(0, "export", "--vault", "vault", "--out", "both.jsonl")
	for _, check := range [][]string{{"reconcile", "--vault", "vault", "logs"}, {"verify", "both.jsonl"}} {
		if got := l.must(0, slices.Concat(check, pinned)...).stdout; strings.Count(got, `"verdict":"intact"`) != calls+2 {
			t.Errorf("%s:\n%s", check[0], got)
		}
	}
}

// testdata/format-2 has a backfill, a folded follow, an order of each kind, and a run that is still in the journal.
func TestFormat2(t *testing.T) {
	l, url, receipts := fixtureLab(t, "format-2")
	check := []string{"reconcile", "--vault", "vault", "--registry", url, "--rate", "5000", "--trust-before", "2027-01-09", "--json", "calls.jsonl"}
	got := decodeJSON[summary](l, l.must(0, check...).stdout)
	if want := (reconcile.Totals{Intact: 4, Explained: 1, Erased: 1}); got.Totals != want || len(got.Orders) != 4 {
		t.Errorf("%+v", got)
	}
	if now := l.export(); !slices.Equal(now, receipts) {
		t.Errorf("the receipts changed:\n%s", now)
	}
	l.status(0, "--key", "second.key")
	l.says(l.must(0, "backfill", "--vault", "vault", "--issuer-key", "holder.key", "calls.jsonl").stderr, "0 new")
}

func TestFormat1StillShowsTampering(t *testing.T) {
	for name, tt := range map[string]struct {
		tamper  func(*lab)
		verdict string
	}{
		"a call edited":    {func(l *lab) { l.replace("logs/1-plain.jsonl", "agent:ops-bot", "agent:nobody") }, "modified"},
		"a log deleted":    {func(l *lab) { l.remove("logs/2-splunk.json") }, "missing"},
		"a segment lost":   {func(l *lab) { l.remove(firstSegment) }, "corrupt"},
		"a row edited":     {func(l *lab) { l.rewrite(func(t *table) { t.set(1, "actor", []byte("nobody")) }) }, "corrupt"},
		"a column edited":  {func(l *lab) { l.rewrite(func(t *table) { t.set(1, "source", []byte("elsewhere")) }) }, "corrupt"},
		"a manifest moved": {func(l *lab) { l.replace("vault/runs/000001/manifest.json", "{", "{ ") }, "corrupt"},
	} {
		t.Run(name, func(t *testing.T) {
			l, url, _ := fixtureLab(t, "format-1")
			tt.tamper(l)
			got := l.must(1, "reconcile", "--vault", "vault", "--registry", url, "--trail", fixtureTrail, "--trust-before", "2027-01-03", "--format", "jsonl", "logs")
			l.says(got.stdout, `"verdict":"`+tt.verdict+`"`)
		})
	}
}

// In testdata/format-1-wrapped, format 1 stored lines with their headers, and the pieces of a split line. It saw no call in Vector's envelope.
func TestFormat1UnwrappedLess(t *testing.T) {
	l := newLab(t)
	l.check(os.CopyFS(l.path("old"), os.DirFS("testdata/format-1-wrapped")))
	l.dir = l.path("old")
	check := []string{"reconcile", "--vault", "vault", "--registry", "vault.registry", "--trust-before", "2027-01-06", "wrapped.log"}
	l.must(0, check...)
	honest := l.write("honest.log", []string{l.read("wrapped.log")})
	l.replace("wrapped.log", `"tool-1"`, `"other"`)
	l.replace("wrapped.log", `"tool-2"`, `"other"`)
	l.says(l.must(1, check...).stdout, "2 calls were modified")
	l.says(l.must(0, "backfill", "--vault", "vault", honest).stderr, "1 new, 5 already")
}
