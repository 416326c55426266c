package main

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"trailctl/pipeline"
)

var (
	plainHTTP = (*httptest.Server).Start
	overTLS   = (*httptest.Server).StartTLS
)

func (s *standIn) args(command string, flags ...string) []string {
	args := []string{command}
	if command != "ingest" {
		args = append(args, "--vault", "vault", "--rate", "5000")
	}
	if !slices.Contains(flags, "--search") {
		args = append(args, "--search", "index=mcp")
	}
	return slices.Concat(args, []string{"--splunk", s.URL}, flags)
}

// pull backfills from Splunk, and demands an exit code and a number of new calls.
func (l *lab) pull(s *standIn, code int, added int64, flags ...string) outcome {
	l.Helper()
	got := l.must(code, s.args("backfill", append(flags, "--checkpoint-only", "--json")...)...)
	if result := decodeJSON[pipeline.Result](l, got.stdout); result.Added != added {
		l.Fatalf("added %d calls, want %d\n%s", result.Added, added, got.stderr)
	}
	return got
}

func (l *lab) reconcileSplunk(s *standIn, code int, want []string, flags ...string) {
	l.Helper()
	l.expect(code, want, slices.Concat([]string{"reconcile", "--vault", "vault", "--trail", l.trail, "--splunk", s.URL, "--search", "index=mcp"}, flags)...)
}

// askedFor checks a bound of the last search. The zero time stands for none.
func (l *lab) askedFor(s *standIn, bound string, t time.Time) {
	l.Helper()
	want := ""
	if !t.IsZero() {
		want = strconv.FormatInt(t.Unix(), 10)
	}
	if got := s.lastSearch().Get(bound); got != want {
		l.Errorf("%s is %q, want %q", bound, got, want)
	}
}

func TestSplunkBackfillGoesOnByIndexTime(t *testing.T) {
	l := newLab(t)
	s := l.newStandIn(plainHTTP)
	s.indexCalls(l, 0, 10)
	s.indexCalls(l, 570, 572) // within the lag
	l.says(l.must(0, s.args("ingest", "--format", "csv")...).stdout, "tool-571")
	l.says(l.pull(s, 0, 10).stderr, "from the beginning to "+l.at(540).Format(time.RFC3339))
	l.askedFor(s, "index_earliest", time.Time{})
	l.askedFor(s, "index_latest", l.at(540))

	s.indexCalls(l, 300, 301) // searchable only after the first pull
	s.index(l.call(-400_000), l.at(-400_000), l.at(700))
	s.setClock(l.at(5000))
	l.pull(s, 0, 4)
	l.askedFor(s, "index_earliest", l.at(540-3600))

	l.backfill(l.calls(0, 1)) // a run of a file leaves the cursor alone
	l.pull(s, 0, 0)
	l.askedFor(s, "index_earliest", l.at(4940-3600))
	l.pull(s, 0, 0, "--search", "index=mcp OR index=other")
	l.askedFor(s, "index_earliest", time.Time{})
	l.reconcileSplunk(s, 0, nil, "--max-lag", "30d", "--since", stamp(l.at(0)))

	l.check(filepath.WalkDir(l.dir, func(path string, entry fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(path); strings.Contains(string(content), splunkToken) {
			t.Errorf("%s holds the token", path)
		}
		return err
	}))
}

func TestSplunkPullSplitsACall(t *testing.T) {
	l := newLab(t)
	s := l.newStandIn(plainHTTP)
	for i := range 12 {
		request, response := rpc(i)
		at := l.at(530 + i)
		s.index(request, at, at)
		s.index(response, at.Add(300*time.Millisecond), at.Add(time.Second))
	}
	l.pull(s, 0, 10)
	s.setClock(l.at(700))
	l.pull(s, 0, 2)
	l.reconcileSplunk(s, 0, nil)
}

func TestSplunkClockCannotSkipEvents(t *testing.T) {
	l := newLab(t)
	s := l.newStandIn(plainHTTP)
	s.setClock(time.Now().AddDate(1, 0, 0))
	if until := decodeJSON[pipeline.Result](l, l.pull(s, 0, 0).stdout).Pull.Until; until.After(time.Now()) {
		t.Errorf("the cursor is in the future, at %v", until)
	}
	s.setClock(l.at(600))
	s.indexCalls(l, 0, 3)
	l.pull(s, 0, 3)
}

func TestSplunkPullMakesNoSecondVersion(t *testing.T) {
	l := newLab(t)
	s := l.newStandIn(plainHTTP)
	l.backfill(l.splunk(l.calls(0, 10)))
	log := l.calls(0, 10)
	log[5] = swap(t, log[5], "secret", "public")
	for i, line := range log {
		s.index(line, l.at(i), l.at(i))
	}
	l.reconcileSplunk(s, 1, []string{"modified tool-5 argsHash eventHash"})
	l.says(l.pull(s, 0, 1).stdout, `"second_versions":0`)
}

func TestSplunkBrokenStreamLosesNothing(t *testing.T) {
	drop := func() { panic(http.ErrAbortHandler) }
	for name, c := range map[string]struct {
		answer  splunkAnswer
		arrived int64
		says    string
	}{
		"cut mid-row": {func(w http.ResponseWriter, _ *http.Request, rows []string) {
			stream(w, rows[0], rows[1], rows[2][:90])
			drop()
		}, 2, "cut in the middle of a row"},
		"cut between sets": {func(w http.ResponseWriter, _ *http.Request, rows []string) {
			stream(w, rows[4])
			drop()
		}, 1, "the stream was cut"},
		"no lastrow": {func(w http.ResponseWriter, _ *http.Request, rows []string) { stream(w, rows[:3]...) }, 3, "not marked lastrow"},
		"second set with no lastrow": {func(w http.ResponseWriter, _ *http.Request, rows []string) {
			stream(w, rows[4], rows[0])
		}, 2, "not marked lastrow"},
		"no framing": {func(w http.ResponseWriter, _ *http.Request, rows []string) {
			w.Header().Set("Transfer-Encoding", "identity")
			stream(w, rows[4])
		}, 1, "a cut would not show"},
		"stall": {func(w http.ResponseWriter, r *http.Request, rows []string) {
			stream(w, rows[0], rows[1][:90])
			<-r.Context().Done()
		}, 1, "Splunk sent nothing for 2s"},
		"fatal after rows": {func(w http.ResponseWriter, _ *http.Request, rows []string) {
			stream(w, rows[4], splunkMessage("FATAL", "\x1b[2Jout of memory for "+splunkToken))
		}, 1, `\x1b[2Jout of memory for [token]`},
		"peer down": {func(w http.ResponseWriter, _ *http.Request, rows []string) {
			stream(w, splunkMessage("WARN", "Unable to distribute to peer named idx2"), rows[4])
		}, 1, "peer named idx2"},
		"proxy's text": {func(w http.ResponseWriter, _ *http.Request, rows []string) {
			stream(w, rows[0], "upstream reset\n", rows[4])
		}, 2, "no row of Splunk's JSON export"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			s := l.newStandIn(plainHTTP)
			l.pull(s, 0, 0)
			s.indexCalls(l, 1000, 1005)
			s.setClock(l.at(9000))
			s.answerWith(c.answer)
			for _, got := range []outcome{
				l.must(3, s.args("ingest", "--splunk-timeout", "2s")...),
				l.pull(s, 3, c.arrived, "--splunk-timeout", "2s"),
				l.must(2, s.args("reconcile", "--splunk-timeout", "2s", "--registry", l.registry.URL)...),
			} {
				l.says(got.stderr, c.says)
				if all := got.stdout + got.stderr; strings.Contains(all, "\x1b") || strings.Contains(all, splunkToken) {
					t.Errorf("the output has an escape or the token: %q", all)
				}
			}
			s.answerWith(nil)
			l.pull(s, 0, 5-c.arrived)
			l.reconcileSplunk(s, 0, nil)
		})
	}
}

func TestSplunkSlowStreamIsNoStall(t *testing.T) {
	l := newLab(t)
	s := l.newStandIn(plainHTTP)
	s.indexCalls(l, 0, 10)
	s.answerWith(func(w http.ResponseWriter, _ *http.Request, rows []string) {
		stream(w, strings.Replace(rows[9], `"preview":false`, `"preview":true`, 1), splunkMessage("INFO", "Your timerange was substituted"))
		for _, row := range rows {
			time.Sleep(300 * time.Millisecond)
			stream(w, row)
		}
	})
	l.pull(s, 0, 10, "--splunk-timeout", "2s")
}

func TestSplunkRefusalStoresNothing(t *testing.T) {
	l := newLab(t)
	s, elsewhere := l.newStandIn(plainHTTP), l.newStandIn(plainHTTP)
	s.indexCalls(l, 0, 3)
	fails := func(says string, flags ...string) {
		t.Helper()
		got := l.must(2, s.args("backfill", flags...)...)
		if l.says(got.stderr, says); strings.Contains(got.stderr, l.splunkToken) || strings.Contains(got.stderr, "\x1b") {
			t.Errorf("the message has an escape or the token: %q", got.stderr)
		}
	}
	l.splunkToken = "stale-secret"
	fails("the token was refused (HTTP 401: call not properly authenticated)")
	l.splunkToken = splunkToken
	fails("Unknown search command 'nonsense'.); correct --search", "--search", "index=mcp | nonsense")
	for says, answer := range map[string]splunkAnswer{
		"the token is never sent on": func(w http.ResponseWriter, r *http.Request, _ []string) {
			http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusTemporaryRedirect)
		},
		`HTTP 503: \x1b]0;Bearer [token]`: func(w http.ResponseWriter, r *http.Request, _ []string) {
			refuse(w, http.StatusServiceUnavailable, "FATAL", "\x1b]0;"+r.Header.Get("Authorization"))
		},
		"no row of Splunk's JSON export": func(w http.ResponseWriter, _ *http.Request, _ []string) { stream(w, "<html>Sign in</html>\n") },
		"not marked lastrow":             func(http.ResponseWriter, *http.Request, []string) {},
		"Splunk says: disk full": func(w http.ResponseWriter, _ *http.Request, _ []string) {
			stream(w, splunkMessage("FATAL", "disk full"))
		},
		"Splunk sent nothing for 2s": func(_ http.ResponseWriter, r *http.Request, _ []string) { <-r.Context().Done() },
	} {
		s.answerWith(answer)
		fails(says, "--splunk-timeout", "2s")
	}
	if elsewhere.requestCount() > 0 {
		t.Error("a redirect was followed")
	}
	s.answerWith(nil)
	l.says(l.pull(s, 0, 3).stderr, "Stored run 1 ")
}

func TestSplunkCursorNeedsItsRun(t *testing.T) {
	l := newLab(t)
	s := l.newStandIn(plainHTTP)
	s.index(`{"at":"2026-08-26T09:00:00Z","did":"deploy"}`, l.at(0), l.at(0))
	s.setClock(l.at(9000))
	l.says(l.must(2, s.args("backfill")...).stderr, "no tool call") // the stream was whole, and the run is refused
	l.pull(s, 0, 1, "--map", "tool=did", "--map", "ts=at")
}

func TestSplunkReconcileWidensItsScope(t *testing.T) {
	l := newLab(t)
	s := l.newStandIn(plainHTTP)
	const day = 24 * 60 * 60
	s.indexCalls(l, -20*day, -20*day+3)
	s.index(l.call(-20*day+3), l.at(-15*day), l.at(-15*day)) // its _time is when it was indexed
	s.indexCalls(l, 0, 3)
	l.pull(s, 0, 7)
	scope := []string{"--max-lag", "30d", "--since", stamp(l.at(-20 * day)), "--until", stamp(l.at(-19 * day))}
	l.reconcileSplunk(s, 0, nil, scope...)
	l.askedFor(s, "earliest_time", l.at(-22*day))
	l.askedFor(s, "latest_time", l.at(-13*day))
	l.askedFor(s, "index_latest", time.Time{})

	s.locked(func() { s.events = slices.Delete(s.events, 1, 2) })
	l.reconcileSplunk(s, 1, each("missing", -20*day+1, -20*day+2), scope...)
}

func TestSplunkCertificate(t *testing.T) {
	l := newLab(t)
	s := l.newStandIn(overTLS)
	s.indexCalls(l, 0, 3)
	sum := sha256.Sum256(s.Certificate().Raw)
	fingerprint := fmt.Sprintf("%x", sum)
	authority := l.write("ca.pem", []string{string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))})
	l.says(l.must(2, s.args("backfill")...).stderr, "--splunk-fingerprint "+fingerprint)
	l.says(l.must(2, s.args("backfill", "--splunk-fingerprint", strings.Repeat("ab", 32))...).stderr, "not the pinned one, and has the fingerprint "+fingerprint)

	byAddress := s.URL
	s.URL = strings.Replace(s.URL, "127.0.0.1", "localhost", 1) // a name that the certificate lacks
	l.says(l.must(2, s.args("backfill", "--ca-cert", authority)...).stderr, "--splunk-fingerprint "+fingerprint)
	if s.requestCount() > 0 {
		t.Error("the token went to a server that is not trusted")
	}
	l.pull(s, 0, 3, "--splunk-fingerprint", strings.ReplaceAll(fmt.Sprintf("% X", sum), " ", ":"))
	s.URL = byAddress
	l.reconcileSplunk(s, 0, nil, "--ca-cert", authority)
}

func TestSplunkFlagsAreCheckedFirst(t *testing.T) {
	l := newLab(t)
	s := l.newStandIn(plainHTTP)
	at := func(old, new string) []string {
		return []string{"ingest", "--search", "index=mcp", "--splunk", strings.Replace(s.URL, old, new, 1)}
	}
	for says, args := range map[string][]string{
		"no credentials":                   at("//", "//admin:hunter2@"),
		"write the URL":                    at("http://", ""),
		"needs a search":                   {"ingest", "--splunk", s.URL},
		"add --splunk URL":                 {"reconcile", "--vault", "vault", "--search", "index=mcp"},
		"earliest= would override":         s.args("backfill", "--search", "index=mcp earliest=-1d"),
		"_index_latest= would override":    s.args("reconcile", "--search", "index=mcp _index_latest=-1d"),
		"64 hex digits":                    s.args("ingest", "--splunk-fingerprint", "abcd"),
		"holds no PEM certificate":         s.args("ingest", "--ca-cert", l.write("ca.pem", []string{"text"})),
		"plain HTTP has no certificate to": s.args("ingest", "--splunk-fingerprint", strings.Repeat("ab", 32)),
	} {
		got := l.must(2, args...)
		if l.says(got.stderr, says); strings.Contains(got.stderr, "hunter2") {
			t.Errorf("the password is printed: %s", got.stderr)
		}
	}
	l.splunkToken = ""
	l.says(l.must(2, s.args("ingest")...).stderr, "SPLUNK_TOKEN")
	if s.requestCount() > 0 {
		t.Error("a request was sent")
	}
	l.splunkToken = splunkToken
	l.pull(s, 0, 0, "--search", `index=mcp NOT "x earliest=-1d"`)
}
