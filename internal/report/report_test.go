package report

import (
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"trailctl/ingest"
	"trailctl/internal/output"
	"trailctl/reconcile"
)

var start = time.Date(2026, time.August, 26, 4, 0, 0, 0, time.UTC)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func hash(of ...any) ingest.Hash { return sha256.Sum256(fmt.Append(nil, of...)) }

// call returns a finding about the nth call of a log with one call a second.
func call(v reconcile.Verdict, n int) finding {
	f := finding{
		Verdict: v, Kind: reconcile.AboutCall,
		Record: ingest.Record{
			Time: ingest.TimeOf(start.Add(time.Duration(n) * time.Second)), Server: []string{"splunk", "files"}[n%2], Tool: fmt.Sprint("tool_", n),
			Actor: "agent:ops", ArgsHash: hash("args", n).String(), Outcome: ingest.OK, EventHash: hash("event", n),
		},
		DocHash: hash("doc", n).String(), RegisteredRoot: hash("root", n).String(), RecomputedRoot: hash("root", n).String(),
		RegisteredAt: start.Add(30 * time.Hour), RegistryStatus: "registered", Checkpoint: 1,
		CheckpointURL: "https://registry.example/v1/documents/" + hash("checkpoint").String(), SourceFile: "log.json", Line: int64(n + 1),
	}
	if v == reconcile.Modified {
		f.Changes = []reconcile.Change{
			{Field: "actor", Registered: new("agent:ops"), Found: new("agent:other")},
			{Field: "eventHash", Registered: new(f.Record.EventHash.String()), Found: new(hash("edit", n).String())},
		}
	}
	return f
}

func calls(v reconcile.Verdict, from, to int) (findings []finding) {
	for n := from; n < to; n++ {
		findings = append(findings, call(v, n))
	}
	return findings
}

func tampered(totals reconcile.Totals) reconcile.Summary {
	covered := reconcile.Span{From: start, To: start.Add(2 * time.Hour)}
	return reconcile.Summary{
		Result: reconcile.Tampered, Subject: reconcile.Log, Totals: totals, CheckedAt: start.Add(40 * time.Hour),
		Registry: "https://registry.example", Trail: "trail-id", Pinned: true, Checkpoints: 1, LastRegistered: start.Add(30 * time.Hour),
		Inputs:  []reconcile.Input{{Name: "log.json", Bytes: 2500, SHA256: hash("log"), Calls: 7, Skipped: 2}},
		Skipped: 2, Covered: covered, Checked: covered, Unprotected: reconcile.Span{From: covered.To, To: start.Add(40 * time.Hour)},
		Lag:      &reconcile.Lag{Least: 28 * 3600, Mean: 29 * 3600, Most: 30 * 3600},
		ByServer: []reconcile.ServerTotals{{Server: "splunk", Totals: totals}},
		Timeline: reconcile.Timeline{Width: 60, Buckets: []reconcile.Bucket{{Start: start, Totals: totals}, {Start: covered.To}}},
	}
}

// write makes a report in a new file of that name, and returns its path.
func write(t testing.TB, name string, all bool, s reconcile.Summary, findings ...finding) string {
	path := filepath.Join(t.TempDir(), name)
	outputs, err := output.Open(output.Request{Paths: []string{path}, Summary: path + ".summary", Formats: Formats})
	must(t, err)
	defer outputs.Discard()
	w, err := NewWriter(outputs.Files, all)
	must(t, err)
	for _, f := range findings {
		must(t, w.Add(f))
	}
	must(t, w.Finish(s))
	must(t, WriteSummary(outputs.Summary, s, Invocation{Command: []string{"trailctl", "\xff"}, ExitCode: 1, Outputs: outputs.Files}))
	must(t, outputs.Commit())
	return path
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}

func TestConclusions(t *testing.T) {
	type totals = reconcile.Totals
	const log, vault, receipts = reconcile.Log, reconcile.Vault, reconcile.Receipts
	for _, c := range []struct {
		result  reconcile.Result
		subject reconcile.Subject
		totals  totals
		want    string
	}{
		{reconcile.Clean, log, totals{Intact: 1200}, "No tampering found: all 1,200 calls in the log are unchanged since registration."},
		{reconcile.Clean, vault, totals{Intact: 1}, "No tampering found: the 1 call in the vault is unchanged since registration."},
		{reconcile.Clean, receipts, totals{Intact: 2}, "No tampering found: all 2 receipts are unchanged since registration."},
		{reconcile.Tampered, log, totals{Intact: 9, Modified: 2, Missing: 5, Inserted: 1}, "Tampering found: 2 calls were modified, 5 are missing and 1 was inserted."},
		{reconcile.Tampered, log, totals{Missing: 1, Corrupt: 2}, "Tampering found: 1 call is missing and the vault disagrees with the registry in 2 places."},
		{reconcile.Tampered, receipts, totals{Corrupt: 1}, "Tampering found: 1 receipt disagrees with the registry."},
		{reconcile.Clean, log, totals{Intact: 9, Explained: 2, Erased: 1}, "No tampering found: 9 calls are intact, 2 are explained by an order and 1 was erased by an order."},
		{reconcile.Partial, log, totals{Erased: 2}, "Inconclusive: 2 calls were erased by an order, but not everything could be vouched for."},
		{reconcile.Partial, log, totals{}, "Inconclusive: nothing could be vouched for."},
		{reconcile.Partial, log, totals{Intact: 3}, "Inconclusive: 3 calls are intact, but not everything could be vouched for."},
		{reconcile.Partial, log, totals{Intact: 3, Late: 1, Uncovered: 2}, "Inconclusive: 3 calls are intact, 1 was registered late and 2 are not covered by the trail."},
		{reconcile.Partial, vault, totals{Unverified: 4}, "Inconclusive: 4 calls could not be verified."},
	} {
		if got := conclude(reconcile.Summary{Result: c.result, Subject: c.subject, Totals: c.totals}).String(); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestEveryReportStatesItsBasis(t *testing.T) {
	s := tampered(reconcile.Totals{Missing: 1})
	s.Rehearsal, s.TrustBefore, s.Signer = true, start.Add(31*time.Hour), "the-signer"
	s.Asked, s.Servers = reconcile.Span{From: start.Add(-time.Hour)}, []string{"asked-server"}
	s.Doubts, s.Notes = []string{"The trail went silent."}, []string{"Worth knowing."}
	s.Reasons = s.Doubts
	s.HolderChanges = []reconcile.HolderChange{{Checkpoint: 2, From: "old-key", To: "new-key"}}
	s.Break = &reconcile.Break{Trail: "old-trail", Reason: "restored"}
	s.Orders = []reconcile.Order{{Number: 1, Kind: "erase", Reason: "a request", Signer: "a-holder", Checkpoint: 3, RegisteredAt: start.Add(29 * time.Hour), What: "Erased 2 calls."}}
	var brief strings.Builder
	must(t, Brief(&brief, false, s))
	text := write(t, "a.txt", false, s)
	for _, report := range []string{brief.String(), read(t, text), read(t, text+".summary"), read(t, write(t, "a.html", false, s))} {
		wantAll(t, report, "1 call is missing.", "rehearsal", "https://registry.example", "trail-id", "pinned", "log.json", hash("log").String()[2:],
			"2026-08-26T03:00:00Z", "2026-08-26T06:00:00Z", "2026-08-27T11:00:00Z", "asked-server", "the-signer",
			"The trail went silent.", "Worth knowing.", "old-key", "new-key", "old-trail", "restored",
			"a request", "a-holder", "Erased 2 calls.", "2026-08-27T09:00:00Z")
	}
}

func TestSummaryHashesTheOutputs(t *testing.T) {
	for _, name := range []string{"a.txt", "a.csv", "a.jsonl", "a.parquet", "a.arrow", "a.html"} {
		path := write(t, name, false, tampered(reconcile.Totals{Modified: 3}), calls(reconcile.Modified, 0, 3)...)
		data := read(t, path)
		got := gjson.Get(read(t, path+".summary"), "[exit_code,result,totals.modified,outputs.0.bytes,outputs.0.sha256]").Raw
		if want := fmt.Sprintf(`[1,"tampered",3,%d,"%x"]`, len(data), sha256.Sum256([]byte(data))); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestEveryRowSuitsTimesketch(t *testing.T) {
	untimed := call(reconcile.Missing, 1)
	untimed.Record.Time, untimed.Record.Actor = ingest.Time{}, ""
	findings := []finding{call(reconcile.Missing, 0), untimed, {Verdict: reconcile.Corrupt, Kind: reconcile.AboutVault, Note: "a segment is lost"}}
	before := time.Now().Truncate(time.Millisecond)
	rows, err := csv.NewReader(strings.NewReader(read(t, write(t, "a.csv", false, reconcile.Summary{}, findings...)))).ReadAll()
	must(t, err)
	var got []string
	for _, row := range rows {
		got = append(got, strings.Join(row[slices.Index(rows[0], "message"):][:3], "|"))
	}
	now := rows[3][slices.Index(rows[0], "datetime")]
	if at, err := time.Parse(time.RFC3339, now); err != nil || at.Before(before) {
		t.Errorf("a row with no time at all has the datetime %q", now)
	}
	want := []string{
		"message|datetime|timestamp_desc",
		"missing: agent:ops called tool_0 on splunk|2026-08-26T04:00:00.000Z|Tool call",
		"missing: an unknown actor called tool_1 on files|2026-08-27T10:00:00.000Z|Checkpoint registered",
		"corrupt: a segment is lost|" + now + "|Check run",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func BenchmarkFinding(b *testing.B) {
	f := call(reconcile.Modified, 1)
	for _, format := range Formats {
		b.Run(string(format), func(b *testing.B) {
			outputs, err := output.Open(output.Request{Paths: []string{os.DevNull}, Format: string(format), Formats: Formats})
			must(b, err)
			defer outputs.Discard()
			w, err := NewWriter(outputs.Files, false)
			for err == nil && b.Loop() {
				err = w.Add(f)
			}
			must(b, err)
		})
	}
}
