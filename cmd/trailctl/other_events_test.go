package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func resourceRead(i int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":"r%d","method":"resources/read","params":{"uri":"file:///report-%d"}}`, i, i)
}

// mixedLog has calls 0 and 5, and between them two resource reads, a ping and a line of text.
func (l *lab) mixedLog() []string {
	return []string{l.call(0), resourceRead(1), resourceRead(2), `{"jsonrpc":"2.0","id":3,"method":"ping"}`, "policy reloaded by admin", l.call(5)}
}

// inParquet passes a log through ingest.
func (l *lab) inParquet(log []string) string {
	l.must(0, "ingest", l.write("to-parquet", log), "--out", "log.parquet", "--force")
	return "log.parquet"
}

func TestOtherEventsAreProtected(t *testing.T) {
	edit := func(at int, old, new string) func(*lab, []string) []string {
		return func(l *lab, rows []string) []string { rows[at] = swap(l.T, rows[at], old, new); return rows }
	}
	without := func(at int) func(*lab, []string) []string {
		return func(_ *lab, rows []string) []string { return slices.Delete(rows, at, at+1) }
	}
	for _, tt := range []struct {
		name string
		edit func(*lab, []string) []string
		code int
		want []string
	}{
		{"untouched", func(_ *lab, rows []string) []string { return rows }, 0, nil},
		{"a read edited", edit(1, "report-1", "readme"), 1, []string{"modified eventHash"}},
		{"a line of text edited", edit(4, "admin", "nobody"), 1, []string{"modified eventHash"}},
		{"a read given another host", edit(1, "gateway", "laptop"), 1, []string{"modified actor"}},
		{"one of two reads deleted", without(2), 1, []string{"missing"}},
		{"the only ping deleted", without(3), 3, []string{"unverified"}},
		{"a read forged", func(l *lab, rows []string) []string { return append(rows, splunkRow(resourceRead(9), l.at(3))) }, 3, []string{"uncovered"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := newLab(t)
			l.backfill(l.splunk(l.mixedLog()))
			log := tt.edit(l, l.splunk(l.mixedLog()))
			l.reconcile(tt.code, tt.want, log)
			l.expect(tt.code, tt.want, "reconcile", "--vault", "vault", "--trail", l.trail, l.inParquet(log))
			l.reconcile(0, nil, log, "--calls-only")
		})
	}
}

func TestEveryCallDeleted(t *testing.T) {
	l := newLab(t)
	rows := l.splunk(l.mixedLog())
	l.backfill(rows)
	l.reconcile(1, []string{"missing tool-0", "missing tool-5"}, rows[1:5])
}

func TestAResponseFromALaterRunIsJudgedWithItsCall(t *testing.T) {
	l := newLab(t)
	rows := l.splunkRPC(0, 4)
	l.backfill(rows[:3])
	l.backfill(rows[3:])
	l.says(l.must(0, "status", "--vault", "vault", "--json").stdout, `"calls":4,"other_events":1`)
	rows[3] = swap(t, rows[3], `]}}`, `],\"isError\":true}}`)
	l.reconcile(1, []string{"modified tool-1 outcome resultHash"}, rows, "--calls-only")
}

func TestABackdatedResponseMakesItsCallLate(t *testing.T) {
	l := newLab(t)
	l.start = l.start.AddDate(0, 0, -10)
	rows := l.splunkRPC(0, 3)
	l.backfill(slices.Delete(slices.Clone(rows), 3, 4))
	l.backfill(rows[3:4])
	l.reconcile(3, []string{"late tool-1"}, rows)
}

func TestNoDisguiseHidesAForgedEvent(t *testing.T) {
	for name, forge := range map[string]func(*lab) string{
		"a preview row": func(l *lab) string {
			return swap(l.T, splunkRow(swap(l.T, l.call(2), "tool-2", "forged"), l.at(2)), "false", "true")
		},
		"a notice":           func(l *lab) string { return splunkRow(`{"messages":[{"type":"INFO","text":"forged"}]}`, l.at(2)) },
		"the end of a list":  func(l *lab) string { return splunkRow(`{"preview":false,"lastrow":true}`, l.at(2)) },
		"an empty list":      func(l *lab) string { return splunkRow(`[]`, l.at(2)) },
		"an earlier reply":   func(l *lab) string { return splunkRow(`{"jsonrpc":"2.0","id":9,"result":{}}`, l.at(0)) },
		"a notice with more": func(*lab) string { return `{"messages":[],"tool":"forged"}` },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			rows := l.splunk(l.calls(0, 5))
			l.backfill(rows)
			got := l.run("reconcile", "--vault", "vault", "--trail", l.trail, "--registry", l.registry.URL, "--format", "jsonl", l.write("log", append([]string{forge(l)}, rows...)))
			if got.code != 1 && got.code != 3 || memberText(got.stdout, "line") != "1" {
				t.Errorf("exit %d:\n%s%s", got.code, got.stdout, got.stderr)
			}
		})
	}
}

func TestACallerCannotOverrideTheLogger(t *testing.T) {
	l := newLab(t)
	request, _ := rpc(1)
	row := splunkRow(swap(t, request, "{", `{"date":"2020-01-01T00:00:00Z","user":"admin","server":"elsewhere",`), l.at(1))
	got := l.must(0, "ingest", "--format", "jsonl", l.write("log", []string{row})).stdout
	l.says(got, fmt.Sprintf(`{"ts":%q,"server":"/var/log/mcp.log","tool":"tool-1","actor":"gateway"`, stamp(l.at(1))))
}

func TestOnlyAPrefixExcusesADifference(t *testing.T) {
	long := func(l *lab) []string {
		log := l.calls(0, 3)
		log[1] = swap(l.T, log[1], `"rows":7`, `"text":"`+strings.Repeat("x", 12_000)+`"`)
		return log
	}
	editedAndCut := func(l *lab) []string {
		log := long(l)
		log[1] = swap(l.T, log[1], "secret", "public")[:10_000]
		return l.splunk(log)
	}
	for name, registered := range map[string]func(*lab) []string{
		"a short event, padded": func(l *lab) []string { return l.calls(0, 3) },
		"a long event":          long,
		"one that Splunk cut":   func(l *lab) []string { log := long(l); log[1] = log[1][:10_000]; return log },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.backfill(l.splunk(registered(l)))
			got := l.must(1, "reconcile", "--vault", "vault", "--trail", l.trail, "--registry", l.registry.URL, l.write("log", editedAndCut(l)))
			l.says(got.stdout, "1 call was modified")
		})
	}
}

func TestCorrectingAnOptionAddsNothing(t *testing.T) {
	const layout = "2006-01-02 15:04:05"
	for name, tt := range map[string]struct {
		log          func(*lab) []string
		wrong, right []string
	}{
		"--map": {func(l *lab) []string {
			return []string{fmt.Sprintf(`{"tool":"a","queued":%q,"ran":%q}`, stamp(l.at(-9000)), stamp(l.at(0)))}
		}, []string{"--map", "ts=queued"}, []string{"--map", "ts=ran"}},
		"--timezone, for the event": {func(l *lab) []string {
			return []string{fmt.Sprintf(`{"tool":"a","ts":%q}`, l.at(0).Format(layout))}
		}, []string{"--timezone", "Asia/Tokyo"}, []string{"--timezone", "UTC"}},
		"--timezone, for the container": {func(l *lab) []string {
			return []string{swap(l.T, splunkRow(`{"tool":"a"}`, l.at(0)), stamp(l.at(0)), l.at(0).Format(layout))}
		}, []string{"--timezone", "Asia/Tokyo"}, []string{"--timezone", "UTC"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.backfill(tt.log(l), tt.wrong...)
			l.reconcile(0, nil, tt.log(l), tt.right...)
			l.says(l.backfill(tt.log(l), tt.right...).stderr, "0 new, 1 already")
			l.reconcile(0, nil, tt.log(l))
		})
	}
}

func TestTheRepeatedHourIsNoAlarm(t *testing.T) {
	l := newLab(t)
	request, _ := rpc(1)
	row := func(at string) string { return swap(t, splunkRow(request, l.at(0)), stamp(l.at(0)), at) }
	l.backfill([]string{row("2026-10-25T00:30:00Z"), row("2026-10-25T01:30:00Z")})
	l.reconcile(0, nil, []string{row("2026-10-25 02:30:00"), row("2026-10-25 02:30:00")}, "--timezone", "Europe/Berlin")
}

func TestLaterCheckpointsAccuseAndDoNotVouch(t *testing.T) {
	l := newLab(t)
	l.registry.SetTime(l.at(100))
	l.backfill(l.calls(0, 3))
	l.registry.SetTime(time.Time{})
	l.backfill(l.calls(200, 203), "--map", "ts=when")
	breach := []string{"--trust-before", stamp(l.at(150))}

	log := slices.Concat(l.calls(0, 3), l.calls(200, 202))
	log[4] = swap(t, log[4], "secret", "public")
	want := []string{"uncovered tool-200", "modified tool-201 argsHash eventHash", "missing tool-202"}
	l.says(l.reconcile(1, want, log, breach...)[2].Note, "after --trust-before")

	// The later run's mapping would date this forgery out of the scope.
	forged := swap(t, swap(t, l.call(1), "tool-1", "forged"), "{", `{"when":"2001-01-01T00:00:00Z",`)
	scope := []string{"--since", stamp(l.at(0)), "--until", stamp(l.at(100))}
	l.reconcile(1, []string{"inserted forged"}, append(l.calls(0, 3), forged), append(scope, breach...)...)
	l.reconcile(1, []string{"inserted forged"}, append(l.calls(0, 3), forged), scope...)

	l.remove("vault/runs/000002")
	l.reconcile(3, nil, l.calls(0, 3), breach...)
}

func TestALateEventInAnExportByIndexTimeIsNoSecondVersion(t *testing.T) {
	l := newLab(t)
	poll := func(seconds ...int) (log []string) {
		for _, i := range seconds {
			log = append(log, swap(t, l.call(0), stamp(l.at(0)), stamp(l.at(i))))
		}
		return log
	}
	l.backfill(poll(0, 10, 20, 30, 40, 50, 60))
	l.says(l.backfill(poll(5, 30, 40, 50, 60, 70, 80)).stderr, "3 new")
}

func TestScopeByHostAndRelativeTime(t *testing.T) {
	l := newLab(t)
	rows := l.splunk(l.calls(0, 4))
	rows[1], rows[3] = swap(t, rows[1], "gateway", "edge"), swap(t, rows[3], "gateway", "edge")
	l.backfill(rows)
	l.reconcile(0, nil, []string{rows[1], rows[3]}, "--host", "edge", "--since", "1d", "--until", "now")
	l.reconcile(1, each("missing", 3, 4), rows[:2], "--host", "edge")
	l.reconcile(3, nil, rows, "--host", "mistyped")
	l.reconcile(3, nil, rows, "--since", "1h")
	l.says(l.must(2, "reconcile", "--vault", "vault", "--since", "1d", "--since", "2d").stderr, "--since")
}

func TestLookupsStartAtTheLastTrustedCheckpoint(t *testing.T) {
	l := newLab(t)
	const runs = 12
	for i := range runs {
		l.registry.SetTime(l.at(100*i + 50))
		l.backfill(l.calls(100*i, 100*i+1))
	}
	lookups := func(flags ...string) int {
		before := len(l.registry.Requests())
		l.expect(0, nil, append([]string{"reconcile", "--vault", "vault", "--trail", l.trail}, flags...)...)
		return len(l.registry.Requests()) - before
	}
	// Each check also asks for the checkpoint after the last.
	if all, scoped, trusted := lookups(), lookups("--since", stamp(l.at(900))), lookups("--trust-before", stamp(l.at(1100))); all != runs+1 || scoped != 4 || trusted != 3 {
		t.Errorf("%d look-ups in all, %d for the last three runs, and %d with one run untrusted", all, scoped, trusted)
	}
}
