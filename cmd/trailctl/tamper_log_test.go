package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEditedEvent(t *testing.T) {
	for _, tt := range []struct {
		name, old, new string
		fields         string // of the record
		inside         string // with the key: path, registered, found
	}{
		{"ts", `.000Z`, `.250Z`, "ts eventHash", ""},
		{"ts, to before the span", `"ts":"20`, `"ts":"19`, "ts eventHash", ""},
		{"ts, below a millisecond", `.000Z`, `.000001Z`, "eventHash", ""},
		{"server", `server-1`, `server-9`, "server eventHash", `$.server "server-1" "server-9"`},
		{"tool", `tool-5`, `other`, "tool eventHash", `$.tool "tool-5" "other"`},
		{"actor", `agent:2`, `agent:9`, "actor eventHash", `$.actor "agent:2" "agent:9"`},
		{"actor removed", `"actor":"agent:2",`, ``, "actor eventHash", `$.actor "agent:2" -`},
		{"outcome", `"ok"`, `"denied"`, "outcome eventHash", `$.outcome "ok" "denied"`},
		{"argument", `secret-5`, `public`, "argsHash eventHash", `$.args.path "/srv/secret-5" "/srv/public"`},
		{"result", `"rows":7`, `"rows":0`, "eventHash", `$.result.rows 7 0`},
		{"unmapped field", `"eu"`, `"us"`, "eventHash", `$.region "eu" "us"`},
		{"empty array added", `"region"`, `"deny":[],"region"`, "eventHash", `$.deny - []`},
		{"last of 19 digits", `456789}`, `456788}`, "argsHash eventHash", `$.args.order 1234567890123456789 1234567890123456788`},
		{"repeated key", `"region":"eu"`, `"region":"eu","region":"eu"`, "eventHash", `$.region (repeat 1) - "eu"`},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := newLab(t)
			log := l.calls(0, 10)
			l.backfill(log)
			log[5] = swap(t, log[5], tt.old, tt.new)
			got := l.reconcile(1, []string{"modified tool-5 " + tt.fields}, log)[0]
			if got.Source != "log" || got.Line != 6 || got.RecomputedRoot == got.RegisteredRoot || len(got.Original) > 0 {
				t.Errorf("got %+v, want log:6, two roots and no original", got)
			}
			if tt.inside == "" {
				return
			}
			path := tt.inside[:strings.LastIndex(tt.inside[:strings.LastIndex(tt.inside, " ")], " ")]
			got = l.reconcile(1, []string{"modified tool-5 " + tt.fields + " " + path}, log, "--key", "vault.key")[0]
			change := got.Changes[len(got.Changes)-1]
			if shown := fmt.Sprint(change.Field, " ", dash(change.Registered), " ", dash(change.Found)); shown != tt.inside {
				t.Errorf("got %s, want %s", shown, tt.inside)
			}
		})
	}
}

func dash(text *string) string {
	if text == nil {
		return "-"
	}
	return *text
}

func TestEditedLog(t *testing.T) {
	forged := func(l *lab, at int) string {
		return swap(l.T, l.call(at), `.000Z","server":"server-`, `.500Z","server":"x`)
	}
	for _, tt := range []struct {
		name string
		edit func(l *lab, log []string) []string
		code int
		want []string
	}{
		{"head deleted", func(_ *lab, log []string) []string { return log[2:] }, 1, each("missing", 0, 2)},
		{"middle deleted", func(_ *lab, log []string) []string { return slices.Delete(log, 4, 7) }, 1, each("missing", 4, 7)},
		{"tail deleted", func(_ *lab, log []string) []string { return log[:7] }, 1, each("missing", 7, 10)},
		{"all deleted", func(*lab, []string) []string { return nil }, 1, each("missing", 0, 10)},
		{"inserted", func(l *lab, log []string) []string { return append(log, forged(l, 4)) }, 1, each("inserted", 4, 5)},
		{"repeated", func(_ *lab, log []string) []string { return append(log, log[3]) }, 1, each("inserted", 3, 4)},
		{"last repeated", func(_ *lab, log []string) []string { return append(log, log[9]) }, 1, each("inserted", 9, 10)},
		{"one deleted, another inserted", func(l *lab, log []string) []string { return append(slices.Delete(log, 2, 3), forged(l, 6)) },
			1, []string{"missing tool-2", "inserted tool-6"}},
		{"actors swapped", func(l *lab, log []string) []string {
			log[3], log[4] = swap(l.T, log[3], "agent:0", "agent:1"), swap(l.T, log[4], "agent:1", "agent:0")
			return log
		}, 1, []string{"modified tool-3 actor eventHash", "modified tool-4 actor eventHash"}},
		{"newer than the trail", func(l *lab, log []string) []string { return append(log, l.call(20)) }, 3, each("uncovered", 20, 21)},
		{"with no time", func(_ *lab, log []string) []string {
			return append(log, `{"server":"s","tool":"timeless","actor":"a","outcome":"ok"}`)
		}, 3, []string{"uncovered timeless"}},
		{"tampering wins over doubt", func(l *lab, log []string) []string { return append(log[1:], l.call(20)) },
			1, []string{"missing tool-0", "uncovered tool-20"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := newLab(t)
			l.backfill(l.calls(0, 5))
			l.backfill(l.calls(5, 10))
			l.reconcile(tt.code, tt.want, tt.edit(l, l.calls(0, 10)))
		})
	}
}

func TestEditedRequestsAndResponses(t *testing.T) {
	for _, tt := range []struct {
		name string
		edit func(l *lab, rows []string) []string
		want []string
	}{
		{"argument", func(l *lab, rows []string) []string {
			rows[10] = swap(l.T, rows[10], "secret", "public")
			return rows
		}, []string{"modified tool-5 argsHash eventHash"}},
		{"result", func(l *lab, rows []string) []string {
			rows[11] = swap(l.T, rows[11], `]}}`, `],\"isError\":true}}`)
			return rows
		}, []string{"modified tool-5 outcome resultHash"}},
		{"Splunk's time", func(l *lab, rows []string) []string {
			rows[10] = swap(l.T, rows[10], ".000Z", ".100Z")
			return rows
		}, []string{"modified tool-5 ts"}},
		{"Splunk's source", func(l *lab, rows []string) []string {
			rows[10], rows[11] = swap(l.T, rows[10], "mcp.log", "other.log"), swap(l.T, rows[11], "mcp.log", "other.log")
			return rows
		}, []string{"modified tool-5 server"}},
		{"Splunk's host", func(l *lab, rows []string) []string {
			rows[10], rows[11] = swap(l.T, rows[10], "gateway", "laptop"), swap(l.T, rows[11], "gateway", "laptop")
			return rows
		}, []string{"modified tool-5 actor"}},
		{"Splunk's host, of the response alone", func(l *lab, rows []string) []string {
			rows[11] = swap(l.T, rows[11], "gateway", "laptop")
			return rows
		}, []string{"modified tool-5 host"}},
		{"response deleted", func(_ *lab, rows []string) []string { return slices.Delete(rows, 11, 12) },
			[]string{"modified tool-5 outcome resultHash"}},
		{"request deleted", func(_ *lab, rows []string) []string { return slices.Delete(rows, 10, 11) },
			[]string{"modified tool-5 eventHash"}},
		{"both deleted", func(_ *lab, rows []string) []string { return slices.Delete(rows, 10, 12) }, each("missing", 5, 6)},
		{"deleted from the host's log, among identical responses", func(*lab, []string) []string {
			return slices.Delete(bareRPC(0, 12), 2, 4)
		}, each("missing", 1, 2)},
	} {
		t.Run(tt.name, func(t *testing.T) {
			l := newLab(t)
			l.backfill(l.splunkRPC(0, 12))
			l.reconcile(1, tt.want, tt.edit(l, l.splunkRPC(0, 12)))
		})
	}
}

func TestScopeHidesNoEditOfItsCalls(t *testing.T) {
	l := newLab(t)
	rows := append(l.splunkRPC(0, 2), from("mail", l.splunkRPC(0, 2))...)
	l.backfill(rows)
	changed := []string{"modified tool-1 outcome resultHash"}
	l.reconcile(1, changed, rows[:7], "--server", "mail") // the other server has the same response
	rows[7] = swap(t, rows[7], `]}}`, `],\"isError\":true}}`)
	l.reconcile(1, changed, rows, "--until", stamp(l.at(1).Add(time.Millisecond))) // which came later
}

func TestKeyShowsAMissingCall(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 3))
	got := l.reconcile(1, each("missing", 2, 3), l.calls(0, 2), "--key", "vault.key")[0]
	if !slices.Equal(got.Original, l.calls(2, 3)) {
		t.Errorf("original: %q", got.Original)
	}
	l.must(0, "keygen", "--out", "other.key")
	l.says(l.reconcile(1, each("missing", 2, 3), l.calls(0, 2), "--key", "other.key")[0].Note, "no --key opens")
}

func TestCopiesOfALog(t *testing.T) {
	l := newLab(t)
	log := l.calls(0, 12)
	l.backfill(log)
	whole := l.write("whole", l.splunk(log))

	got := l.reconcile(1, each("missing", 5, 6), slices.Delete(slices.Clone(log), 5, 6), whole)[0]
	if got.Source != "log" {
		t.Errorf("missing from %s, want from log", got.Source)
	}
	edited := slices.Clone(log)
	edited[5] = swap(t, edited[5], "agent:2", "agent:9")
	l.reconcile(1, []string{"modified tool-5 actor eventHash"}, edited, whole)
	l.reconcile(1, []string{"modified tool-5 actor eventHash"}, edited, l.write("same", edited))
}

// Calls 1 and 5 are identical but for their time, which the host's log lacks.
func TestCopiesDoNotCoverForADeletedTwin(t *testing.T) {
	twin := func(l *lab, lines []string) []string {
		lines[10] = swap(l.T, swap(l.T, lines[10], "tool-5", "tool-1"), "secret-5", "secret-1")
		return lines
	}
	t.Run("Splunk and the host", func(t *testing.T) {
		l := newLab(t)
		l.backfill(twin(l, l.splunkRPC(0, 8)))
		host := l.write("host", slices.Delete(bareRPC(0, 8), 10, 12))
		l.reconcile(1, each("missing", 1, 2), slices.Delete(l.splunkRPC(0, 8), 10, 12), host)
	})
	t.Run("no times at all", func(t *testing.T) {
		l := newLab(t)
		l.backfill(twin(l, bareRPC(0, 8)))
		l.reconcile(0, nil, twin(l, bareRPC(0, 8)), "night")
		log := slices.Delete(bareRPC(0, 8), 10, 12)
		l.reconcile(3, []string{"unverified tool-1"}, log, l.write("copy", log))
	})
}

func TestEventCutBySplunk(t *testing.T) {
	whole := func(l *lab) []string {
		log := l.calls(0, 5)
		log[2] = swap(l.T, log[2], `"rows":7`, `"text":"`+strings.Repeat("x", 12_000)+`"`)
		return log
	}
	cut := func(l *lab) []string {
		log := whole(l)
		log[2] = log[2][:10_000]
		return l.splunk(log)
	}
	verdicts := func(l *lab, log []string) (rows []row) {
		out := l.must(3, "reconcile", "--vault", "vault", "--trail", l.trail, "--registry", l.registry.URL, "--format", "jsonl", l.write("log", log))
		for line := range strings.Lines(out.stdout) {
			rows = append(rows, decodeJSON[row](l, line))
		}
		if len(rows) != 1 || rows[0].Verdict != "unverified" || !strings.Contains(rows[0].Note, "cut short") {
			l.Errorf("got %+v, want one row, unverified because it was cut short", rows)
		}
		return rows
	}
	t.Run("in the trail", func(t *testing.T) {
		l := newLab(t)
		l.backfill(cut(l))
		l.reconcile(0, nil, cut(l))
		verdicts(l, whole(l))
		changed := whole(l)
		changed[2] = swap(t, changed[2], "secret", "public")
		l.must(1, "reconcile", "--vault", "vault", "--trail", l.trail, "--registry", l.registry.URL, l.write("log", changed))
	})
	t.Run("in the trail, and then registered whole", func(t *testing.T) {
		l := newLab(t)
		l.backfill(cut(l))
		l.says(l.backfill(whole(l)).stderr, "0 new")
		l.reconcile(0, nil, cut(l))
		l.reconcile(0, nil, whole(l))
		changed := whole(l)
		changed[2] = swap(t, changed[2], `xx"`, `yy"`)
		l.says(l.must(1, "reconcile", "--vault", "vault", "--registry", l.registry.URL, l.write("log", changed)).stdout, "1 call was modified")
		l.must(1, "backfill", "--vault", "vault", "log")
	})
	t.Run("in the log", func(t *testing.T) {
		l := newLab(t)
		l.backfill(whole(l))
		verdicts(l, cut(l))
	})
}

func TestLaundering(t *testing.T) {
	// The honest run is ten days old. The intruder's is registered now.
	setUp := func(t *testing.T) (l *lab, breach string) {
		l = newLab(t)
		l.start = l.start.AddDate(0, 0, -10)
		l.registry.SetTime(l.at(3600))
		l.backfill(l.calls(0, 10))
		l.registry.SetTime(time.Time{})
		return l, stamp(l.at(7200))
	}
	t.Run("an edit that a backfill took in", func(t *testing.T) {
		l, breach := setUp(t)
		log := l.calls(0, 10)
		log[5] = swap(t, log[5], "agent:2", "agent:9")
		l.says(l.must(1, "backfill", "--vault", "vault", "--checkpoint-only", l.write("night", log)).stderr, "night: line 6")
		for _, shown := range [][]string{log, l.calls(0, 10)} {
			l.reconcile(1, []string{"modified tool-5 actor eventHash"}, shown)
			l.reconcile(1, []string{"modified tool-5 actor eventHash"}, shown, "--trust-before", breach)
		}
		l.says(l.backfill(log).stderr, "0 new")
	})
	forged := func(l *lab) []string { return []string{swap(l.T, l.call(4), "tool-4", "forged")} }
	for name, taken := range map[string]func(*lab) []string{
		"an insertion that a backfill took in": func(l *lab) []string { return append(l.calls(0, 10), forged(l)...) },
		"a forged call registered on its own":  forged,
	} {
		t.Run(name, func(t *testing.T) {
			l, breach := setUp(t)
			l.backfill(taken(l))
			log := append(l.calls(0, 10), forged(l)...)
			l.reconcile(3, []string{"late forged"}, log)
			l.reconcile(1, []string{"inserted forged"}, log, "--trust-before", breach)
		})
	}
	t.Run("a forged call under another trail", func(t *testing.T) {
		l, breach := setUp(t)
		l.initVault("other")
		l.must(0, "backfill", "--vault", "other", l.write("forged", forged(l)))
		l.reconcile(1, []string{"inserted forged"}, append(l.calls(0, 10), forged(l)...), "--trust-before", breach, "--each")
	})
	t.Run("a forged run that was never registered", func(t *testing.T) {
		l, breach := setUp(t)
		cmd := l.command("backfill", "--vault", "vault", l.write("forged", forged(l)))
		cmd.Env = append(cmd.Env, "LEMMA_API_KEY=wrong")
		if cmd.Run() == nil {
			t.Fatal("registered with a wrong key")
		}
		log := append(l.calls(0, 10), forged(l)...)
		l.reconcile(3, []string{"unverified forged"}, log)
		l.reconcile(1, []string{"inserted forged"}, log, "--trust-before", breach)
	})
	t.Run("a shape that skips the forgery", func(t *testing.T) {
		l, breach := setUp(t)
		l.backfill(l.calls(0, 10), "--shapes", l.write("shapes", []string{`{"shapes":[{"role":"skip","when":"tool=forged"}]}`}))
		log := append(l.calls(0, 10), forged(l)...)
		l.reconcile(3, nil, log)
		l.reconcile(1, []string{"inserted forged"}, log, "--trust-before", breach)
		l.reconcile(0, nil, log, "--shapes", "shapes")
	})
	t.Run("backfills stopped and the log cut", func(t *testing.T) {
		l, breach := setUp(t)
		out := l.must(3, "reconcile", "--vault", "vault", "--trail", l.trail, "--registry", l.registry.URL, l.write("log", l.calls(0, 10)))
		l.says(strings.Join(strings.Fields(out.stdout), " "), "the backfills stopped")
		l.reconcile(0, nil, l.calls(0, 10), "--trust-before", breach)
		l.reconcile(0, nil, l.calls(0, 10), "--max-lag", "11d")
	})
	t.Run("a call dated after its registration covers nothing", func(t *testing.T) {
		l := newLab(t)
		l.backfill(append(l.calls(0, 3), l.call(1_000_000)))
		l.reconcile(3, each("uncovered", 900_000, 900_001), append(l.calls(0, 3), l.call(900_000), l.call(1_000_000)))
	})
}
