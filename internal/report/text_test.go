package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/mattn/go-runewidth"

	"trailctl/internal/version"
	"trailctl/reconcile"
)

func TestTerminalReport(t *testing.T) {
	lone := call(reconcile.Missing, 0)
	lone.Original = []string{`{"tool":"tool_0"}`}
	findings := slices.Concat(
		[]finding{{Verdict: reconcile.Corrupt, Kind: reconcile.AboutVault, Note: "a segment is lost"}, lone, call(reconcile.Modified, 1)},
		calls(reconcile.Missing, 10, 2010), calls(reconcile.Inserted, 5, 6))
	s := tampered(reconcile.Totals{Intact: 5, Modified: 1, Missing: 2001, Inserted: 1, Corrupt: 1})
	s.Doubts, s.Others = []string{"The trail went silent."}, reconcile.Totals{Intact: 2}
	want := `Tampering found: 1 call was modified, 2,001 are missing, 1 was inserted and the vault disagrees with
the registry in 1 place.
  - The trail went silent.

      5 intact
      1 modified
  2,001 missing
      1 inserted
      1 corrupt
  2,009 in all

VERDICT   TIME                      SERVER  TOOL    ACTOR
corrupt   a segment is lost
missing   2026-08-26T04:00:00.000Z  splunk  tool_0  agent:ops
            original: {"tool":"tool_0"}
            log.json:1
modified  2026-08-26T04:00:01.000Z  files   tool_1  agent:ops
            actor: agent:ops → agent:other
            log.json:2
inserted  2026-08-26T04:00:05.000Z  files   tool_5  agent:ops
            log.json:6
missing   2,000 calls, 2026-08-26T04:00:10.000Z to 2026-08-26T04:33:29.000Z, on splunk, files

For every row, add --out findings.csv.

Registry      https://registry.example
Trail         trail-id (pinned)
Input         log.json (7 calls, 2.5 kB)
              SHA-256 ` + hash("log").String()[2:] + `
Asked for     the whole trail
Covered       2026-08-26T04:00:00Z to 2026-08-26T06:00:00Z
Unprotected   2026-08-26T06:00:00Z to 2026-08-27T20:00:00Z
Other events  2 checked, 2 intact
Checkpoints   1, last registered 2026-08-27T10:00:00Z
Registered    1d 4h to 1d 6h after the calls (mean 1d 5h)
Holder key    no change
Checked       2026-08-27T20:00:00Z by trailctl ` + version.String() + "\n"
	if diff := cmp.Diff(want, read(t, write(t, "a.txt", false, s, findings...))); diff != "" {
		t.Error(diff)
	}
}

func TestTerminalReportIsBounded(t *testing.T) {
	findings := slices.Concat(calls(reconcile.Modified, 0, 3000), calls(reconcile.Inserted, 5000, 5001))
	got := read(t, write(t, "a.txt", false, reconcile.Summary{Subject: reconcile.Log}, findings...))
	wantAll(t, got, "tool_5000", "add the holder's --key", "Counted but not listed here: 2,950 modified. For every row, add --out")
	if lines := strings.Count(got, "\n"); lines > 200 {
		t.Errorf("%d lines", lines)
	}
	wantAll(t, read(t, write(t, "a.txt", true, reconcile.Summary{}, findings...)), "not listed here: 1,000 modified.")
}

func TestOnlyLongRunsFold(t *testing.T) {
	for _, c := range []struct {
		all            bool
		calls, entries int
	}{{false, foldFrom - 1, foldFrom - 1}, {false, foldFrom, 1}, {true, 100, 100}} {
		got := read(t, write(t, "a.txt", c.all, reconcile.Summary{}, calls(reconcile.Missing, 0, c.calls)...))
		if entries := strings.Count(got, "\nmissing "); entries != c.entries {
			t.Errorf("%+v: got %d entries", c, entries)
		}
	}
}

func TestLongValuesShowTheirDifference(t *testing.T) {
	long, hex := strings.Repeat("検索 ", 5000), "0x"+strings.Repeat("a", 63)
	f := call(reconcile.Modified, 0)
	f.Record.Tool = long
	f.Changes = []reconcile.Change{
		{Field: "$.text", Registered: new(long + "before"), Found: new(long + "after")},
		{Field: "actor", Registered: new("root"), Found: new("root ")},
		{Field: "server", Found: new("")},
	}
	hashed := call(reconcile.Modified, 1)
	hashed.Changes = []reconcile.Change{{Field: "argsHash", Registered: new(hex + "1"), Found: new(hex + "2")}}
	got := read(t, write(t, "a.txt", false, reconcile.Summary{}, f, hashed))
	wantAll(t, got, "before", "after", "…aaa1 → …aaa2", `root → "root "`, `(none) → ""`)
	for line := range strings.Lines(got) {
		if runewidth.StringWidth(line) > lineWidth || strings.Contains(line, `\x`) {
			t.Errorf("too wide, or cut inside a character: %s", line)
		}
	}
}

func TestColour(t *testing.T) {
	t.Setenv("TERM", "xterm")
	for _, c := range []struct {
		terminal bool
		noColor  string
		want     bool
	}{{true, "", true}, {true, "1", false}, {false, "", false}} {
		t.Setenv("NO_COLOR", c.noColor)
		var got strings.Builder
		must(t, Brief(&got, c.terminal, tampered(reconcile.Totals{Missing: 1})))
		if strings.Contains(got.String(), "\x1b[") != c.want {
			t.Errorf("%+v: got %q", c, got.String())
		}
	}
}
