package report

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"trailctl/internal/sdktest"
	"trailctl/internal/terminal"
	"trailctl/reconcile"
)

func TestTerminalReportBeginsWithTheStory(t *testing.T) {
	s, findings := incident()
	want := `Tampering found: 345 calls are missing and 1 was inserted.

* 2026-08-26 05:00, gw1: 45 calls by agent:ops are missing (export).
    trailctl search --actor agent:ops
* At no stated time: 1 call was inserted (tool_9000).

? 300 findings are from before the log's first event. Did retention or a shorter export remove the
  oldest stretch?
  * 2026-08-26 04:00 to 04:04, gw10: 300 calls by agent:ops-2 are missing.
  If so, check again with:
    --since 2026-08-26T04:05:00Z
`
	if got := read(t, write(t, "a.txt", false, s, findings...)); !strings.HasPrefix(got, want) {
		t.Errorf("got:\n%s\nwant it to begin:\n%s", got, want)
	}
}

func TestEpisodeSentenceAddsUp(t *testing.T) {
	several := reconcile.Shares{Largest: []reconcile.Share{{Name: "a", Findings: 2000}, {Findings: 5}, {Name: "\x1b", Findings: 4}, {Name: "d", Findings: 3}}, Rest: 2}
	e := reconcile.Episode{
		Verdict: reconcile.Modified, Kind: reconcile.AboutEvent, Findings: 2014, Span: seconds(0, 86400), Scattered: true,
		Hosts: several, Actors: several, Tools: only("ping", 2014),
	}
	want := `2026-08-26 04:00 to 2026-08-27 04:00, several hosts: 2,014 more other events by several actors (a 2,000, unnamed 5, \x1b 4, others 5) were modified (ping).`
	if got := episodeSentence(e, reconcile.Log); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSettledRowsAreListedWithTheirReason(t *testing.T) {
	explained, erased := call(reconcile.Explained, 0), call(reconcile.Erased, 1)
	explained.Note, erased.Note = "a test account", "a request for erasure"
	s := tampered(reconcile.Totals{Intact: 1, Explained: 1, Erased: 1})
	s.Result = reconcile.Clean
	for _, name := range []string{"a.txt", "a.csv", "a.html"} {
		wantAll(t, read(t, write(t, name, false, s, explained, erased)), "explained", "erased", explained.Note, erased.Note)
	}
}

func TestAShellReadsArgumentsBack(t *testing.T) {
	args := []string{"agent:ops", "", "a b", "o'brien", `\`, `\'; echo run; '`, "$(echo run)", "`echo run`", "*", "~", "#", "=x", "!!", "田中", "a\nb", "\x1b[2J' 1", "\u202e\xff"}
	line := shellWords(args...)
	if terminal.Text(line) != line {
		t.Errorf("a terminal would act on %q", line)
	}
	got, err := exec.Command(sdktest.Tool(t, "bash"), "-c", `printf '%s\0' `+line).Output()
	must(t, err)
	if read := strings.Split(strings.TrimSuffix(string(got), "\x00"), "\x00"); !slices.Equal(read, args) {
		t.Errorf("%s was read as %q", line, read)
	}
}

func TestEscapesStayWhereTheyAreTheChange(t *testing.T) {
	c := reconcile.Change{Field: "$", Registered: new(`q=\u4e00`), Found: new("q=一")}
	if got, _ := distinctChanges([]reconcile.Change{c}); len(got) != 1 || *got[0].Registered != *c.Registered {
		t.Errorf("got %+v", got)
	}
}
