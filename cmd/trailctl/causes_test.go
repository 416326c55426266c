package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"trailctl/reconcile"
)

// A told is the story in a summary.
type told struct {
	Episodes []reconcile.Episode `json:"episodes"`
	Causes   []reconcile.Cause   `json:"causes"`
}

// causes checks a log, and demands this exit code and these causes, each with its count of findings.
func (l *lab) causes(code int, want string, log []string, flags ...string) told {
	l.Helper()
	l.write("log", log)
	story := decodeJSON[told](l, l.must(code, l.evidenceArgs(append([]string{"--trail", l.trail, "--json"}, flags...)...)...).stdout)
	var got []string
	for _, c := range story.Causes {
		got = append(got, fmt.Sprint(c.Kind, " ", c.Findings))
	}
	if strings.Join(got, ", ") != want {
		l.Fatalf("with %q the causes are %q, want %q", flags, got, want)
	}
	return story
}

func (s told) flags() (flags []string) {
	for _, c := range s.Causes {
		flags = append(flags, c.Flags...)
	}
	return flags
}

func replaced(lines []string, old, new string) (changed []string) {
	for _, line := range lines {
		changed = append(changed, strings.Replace(line, old, new, 1))
	}
	return changed
}

func without(lines []string, text string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return strings.Contains(line, text) })
}

func (l *lab) pings(from, to int) (lines []string) {
	for i := from; i < to; i++ {
		lines = append(lines, fmt.Sprintf(`{"timestamp":%q,"jsonrpc":"2.0","id":%d,"method":"ping"}`, stamp(l.at(i)), i))
	}
	return lines
}

// twoHosts returns 20 calls, of which the odd ones are logged on the host "edge".
func (l *lab) twoHosts() []string {
	rows := l.splunk(replaced(l.calls(0, 20), "server-1", "server-0"))
	for i := 1; i < len(rows); i += 2 {
		rows[i] = swap(l.T, rows[i], "gateway", "edge")
	}
	return rows
}

func shipped(lines []string) []string {
	return replaced(lines, `"result":{`, `"@shipper":{"offset":1},"result":{"via":"beats",`)
}

func TestACausesFlagsSettleItsFindings(t *testing.T) {
	type logs func(*lab) (registered, log []string)
	for _, c := range []struct {
		want  string
		code  int
		flags []string
		logs  logs
	}{
		{"retention 5", 1, nil, func(l *lab) (_, _ []string) { return l.calls(0, 20), l.calls(5, 20) }},
		{"retention 3", 1, nil, func(l *lab) (_, _ []string) { return l.splunkRPC(0, 9), l.splunkRPC(0, 9)[5:] }},
		{"export_ends_early 4", 1, nil, func(l *lab) (_, _ []string) { return l.calls(0, 20), l.calls(0, 16) }},
		{"export_ends_early 2", 1, nil, func(l *lab) (_, _ []string) { return l.splunkRPC(0, 9), l.splunkRPC(0, 9)[:15] }},
		{"before_the_trail 5", 3, nil, func(l *lab) (_, _ []string) { return l.calls(5, 20), l.calls(0, 20) }},
		{"not_backfilled 4", 3, nil, func(l *lab) (_, _ []string) { return l.calls(0, 16), l.calls(0, 20) }},
		{"not_backfilled 2", 3, nil, func(l *lab) (_, _ []string) { return l.splunkRPC(0, 9)[:15], l.splunkRPC(0, 9) }},
		{"retention 5, not_backfilled 4", 1, nil, func(l *lab) (_, _ []string) { return l.calls(0, 16), l.calls(5, 20) }},
		{"filtered_export 3", 3, nil, func(l *lab) (_, _ []string) { return append(l.calls(0, 20), l.pings(3, 6)...), l.calls(0, 20) }},
		{"filtered_export 4", 3, nil, func(l *lab) (_, _ []string) { return l.calls(0, 20), append(l.calls(0, 20), l.pings(3, 7)...) }},
		{"server_not_in_log 10", 1, nil, func(l *lab) (_, _ []string) { return l.calls(0, 20), without(l.calls(0, 20), "server-0") }},
		{"server_not_in_trail 10", 1, nil, func(l *lab) (_, _ []string) { return without(l.calls(0, 20), "server-0"), l.calls(0, 20) }},
		{"host_not_in_log 10", 1, nil, func(l *lab) (_, _ []string) { return l.twoHosts(), without(l.twoHosts(), "edge") }},
		{"host_not_in_trail 10", 1, nil, func(l *lab) (_, _ []string) { return without(l.twoHosts(), "edge"), l.twoHosts() }},
		{"added_field 8", 1, []string{"--key", "vault.key"}, func(l *lab) (_, _ []string) {
			return l.calls(0, 20), append(l.calls(0, 12), shipped(l.calls(12, 20))...)
		}},
	} {
		t.Run(c.want, func(t *testing.T) {
			l := newLab(t)
			registered, log := c.logs(l)
			l.backfill(registered)
			story := l.causes(c.code, c.want, log, c.flags...)
			if i := slices.IndexFunc(story.Episodes, func(e reconcile.Episode) bool { return e.Cause == "" }); i >= 0 {
				t.Errorf("%+v is under no cause", story.Episodes[i])
			}
			l.causes(0, "", log, story.flags()...)
		})
	}
}

func TestLateHistoryIsSettledByMaxLag(t *testing.T) {
	l := newLab(t)
	l.start = l.start.Add(-100 * time.Hour)
	l.backfill(without(l.calls(0, 21), "server-1"))
	l.backfill(without(l.calls(0, 21), "server-0"))
	story := l.causes(3, "registered_late 10", l.calls(0, 21))
	l.causes(0, "", l.calls(0, 21), story.flags()...)
}

func TestACauseIsOfferedOnlyWhereItFits(t *testing.T) {
	l := newLab(t)
	l.backfill(append(l.calls(0, 20), l.pings(3, 6)...))
	check := func(want string, flags []string, parts ...[]string) told {
		t.Helper()
		return l.causes(1, want, slices.Concat(append(parts, l.pings(3, 6))...), flags...)
	}
	key := []string{"--key", "vault.key"}

	story := check("unrecognised 5", nil, l.calls(0, 8), l.calls(13, 20))
	if c := story.Causes[0]; len(c.Flags) > 0 || c.Order[0] != "explain" {
		t.Errorf("got %+v", c)
	}
	check("unrecognised 9", nil, l.calls(0, 2), without(l.calls(2, 20), "server-0"))
	check("unrecognised 4", nil, l.calls(0, 12), shipped(l.calls(12, 16)), l.calls(16, 20))
	check("unrecognised 2", nil, l.calls(0, 18), shipped(l.calls(18, 20)))
	check("unrecognised 8", nil, l.calls(0, 12), replaced(l.calls(12, 20), "secret", "public"))
	check("unrecognised 8", key, l.calls(0, 12), replaced(l.calls(12, 20), `"rows":7`, `"rows":0`))
	l.causes(1, "unrecognised 20", nil)

	// Only a key tells which field was added, or that more than that changed.
	log := slices.Concat(l.calls(0, 12), shipped(l.calls(12, 19)), shipped(replaced(l.calls(19, 20), `"rows":7`, `"rows":0`)))
	if c := check("added_field 8", nil, log).Causes[0]; len(c.Flags)+len(c.Names) > 0 {
		t.Errorf("with no key, got %+v", c)
	}
	if got := check("added_field 7, unrecognised 1", key, log).flags(); !slices.Equal(got, []string{"--drop", "@shipper", "--drop", "result.via"}) {
		t.Errorf("got %q", got)
	}
}

func TestACauseHidesNoOtherFinding(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 20))

	// A deletion beside retention comes first, and outlasts the flags.
	log := slices.Concat(l.calls(9, 12), l.calls(13, 20))
	story := l.causes(1, "retention 9, unrecognised 1", log)
	if e := story.Episodes[0]; e.Cause != "" || e.Findings != 1 {
		t.Errorf("the first episode is %+v", e)
	}
	l.causes(1, "unrecognised 1", log, story.flags()...)

	// --server server-1 would leave out the forged call too.
	forged := `{"ts":"` + stamp(l.at(7)) + `","server":"new","tool":"forged","actor":"nobody","args":{},"outcome":"ok"}`
	l.causes(1, "unrecognised 11", append(without(l.calls(0, 20), "server-0"), forged))

	// --until would leave out a deletion from a run after --trust-before.
	trustBefore := time.Now().Add(time.Minute)
	l.registry.SetTime(trustBefore.Add(time.Minute))
	l.backfill(l.calls(20, 25))
	l.causes(3, "not_backfilled 5", l.calls(0, 25), "--trust-before", stamp(trustBefore))
	l.causes(1, "unrecognised 5", slices.Concat(l.calls(0, 22), l.calls(23, 25)), "--trust-before", stamp(trustBefore))
}

func TestAnEpisodeNamesItsSearch(t *testing.T) {
	l := newHostileLab(t)
	trustBefore := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	got := l.must(1, l.evidenceArgs("--json", "--trail", l.trail, "--trust-before", trustBefore)...)
	minute := func(offset time.Duration) string {
		return l.at(0).Add(offset).Truncate(time.Minute).Format(time.RFC3339)
	}
	want := []string{
		"search", "--vault", "vault", "--registry", l.registry.URL, "--trail", l.trail, "--trust-before", trustBefore,
		"--actor", hostileActor, "--since", minute(-15 * time.Minute), "--until", minute(16 * time.Minute),
	}
	if search := decodeJSON[told](l, got.stdout).Episodes[0].Search; !slices.Equal(search, want) {
		t.Errorf("got  %q\nwant %q", search, want)
	}
}

func TestJSONGivesTheSummaryOnOneLine(t *testing.T) {
	l := newHostileLab(t)
	got := l.must(1, l.evidenceArgs("--json", "--out", "a.csv", "--summary", "summary")...)
	if strings.Count(got.stdout, "\n") != 1 || got.stderr != "" || gjson.Get(got.stdout, "@pretty").Raw != gjson.Get(l.read("summary"), "@pretty").Raw {
		t.Errorf("got %+v, and the summary %s", got, l.read("summary"))
	}
	if hash := gjson.Get(l.must(1, l.evidenceArgs("--json", "--out", "b.csv")...).stdout, "outputs.0.sha256").Str; len(hash) != 64 {
		t.Errorf("the output has the hash %q", hash)
	}
	for _, flags := range [][]string{{"--out", "-"}, {"--format", "csv"}, {"--out", "c.csv", "--summary", "-"}} {
		refused := l.must(2, l.evidenceArgs(append(flags, "--json")...)...)
		if l.says(refused.stderr, "standard output"); refused.stdout != "" {
			t.Errorf("%q wrote %s", flags, refused.stdout)
		}
	}
	line := l.must(0, "verify", "--json", "--registry", l.registry.URL, "--trail", l.trail, l.write("receipts", l.export())).stdout
	if got := gjson.Get(line, "[result,totals.intact,episodes,causes,orders]").Raw; strings.Count(line, "\n") != 1 || got != `["clean",3,[],[],[]]` {
		t.Errorf("verify gave %s", line)
	}
}

func TestAKeyShowsAnInsertedCall(t *testing.T) {
	l := newLab(t)
	l.backfill(without(l.calls(0, 9), "tool-4"))
	l.write("log", l.calls(0, 9))
	l.must(0, "keygen", "--out", "stranger.key")
	for key, shows := range map[string]bool{"": false, "--key=stranger.key": false, "--key=vault.key": true} {
		texts := l.everyFormat(strings.Fields(key)...)
		for name, text := range texts {
			if strings.Contains(text, "secret-4") != (shows && (name == "a.txt" || name == "a.html")) {
				t.Errorf("with %q, %s is wrong to show or hide the call", key, name)
			}
		}
	}
}
