package main

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"trailctl/ingest"
)

// recorded returns lines of the recorder whose first line is call number began.
func (l *lab) recorded(server string, began int, seqs ...int) (lines []string) {
	for _, seq := range seqs {
		lines = append(lines, fmt.Sprintf(`{"ts":%q,"recorder":"whole","session":%q,"seq":%d,"server":%q,"tool":"tool-%d","outcome":"ok","id":%[3]d}`,
			stamp(l.at(began+seq-1)), ingest.NameSeries(l.at(began), server), seq, server, began+seq-1))
	}
	return lines
}

func TestGapsInARecordersLog(t *testing.T) {
	type run struct {
		files [][]string
		gap   string // the numbers that are reported
	}
	one := func(gap string, parts ...[]string) run { return run{[][]string{slices.Concat(parts...)}, gap} }
	for name, runs := range map[string]func(l *lab) []run{
		"within a file, once": func(l *lab) []run {
			return []run{one("3, 5 to 6", l.recorded("a", 0, 1, 2, 4, 7)), one("", l.recorded("a", 0, 1, 2, 4, 7, 8)), one("", l.recorded("a", 0, 5))}
		},
		"between two backfills": func(l *lab) []run {
			return []run{one("", l.recorded("a", 0, 1, 2)), one("3", l.recorded("a", 0, 4, 5))}
		},
		"at the start of a later session": func(l *lab) []run {
			return []run{one("", l.recorded("a", 0, 1, 2)), one("1 to 2", l.recorded("a", 10, 3))}
		},
		"a shared file and restarts": func(l *lab) []run {
			return []run{one("", l.recorded("a", 0, 1), l.recorded("b", 0, 1), l.recorded("a", 1, 1), l.recorded("a", 0, 2), l.recorded("a", 9, 1, 2))}
		},
		"rotated files in any order": func(l *lab) []run {
			return []run{{files: [][]string{l.recorded("a", 0, 5, 6), l.recorded("a", 0, 1, 2), l.recorded("a", 0, 3, 4)}}, one("", l.recorded("a", 0, 7))}
		},
		"a trail that begins in mid-session": func(l *lab) []run {
			return []run{one("", l.recorded("a", 0, 21), l.recorded("a", 5, 17), l.recorded("a", 30, 1)), one("", l.recorded("b", 40, 9)), one("", l.recorded("a", 0, 19, 20))}
		},
		"overlapping and shuffled exports": func(l *lab) []run {
			return []run{one("", l.recorded("a", 0, 3, 1, 2)), one("", l.recorded("a", 0, 5, 2, 4, 3))}
		},
		"lines that are numbered as their calls began": func(l *lab) []run {
			const older = `{"ts":%q,"server":"a","tool":"t","outcome":"ok","durationMs":2,"id":1,"session":"5MZQ3JX7KD2V6WHB4TRNYGCE7A","seq":%d}`
			return []run{one("", []string{fmt.Sprintf(older, stamp(l.at(0)), 1), fmt.Sprintf(older, stamp(l.at(2)), 3)})}
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, "--checkpoint-only")
			for i, r := range runs(l) {
				args := []string{"backfill", "--vault", "vault"}
				for j, lines := range r.files {
					args = append(args, l.write(fmt.Sprint("log", i, j), lines))
				}
				if r.gap == "" {
					l.must(0, args...)
				} else {
					l.says(l.must(3, args...).stderr, "(seq "+r.gap+")")
				}
			}
		})
	}
}

func TestLongCallOverHTTPCountsOnceInTwoBackfills(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs a signal")
	}
	l := newLab(t)
	release := make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.(http.Flusher).Flush()
		<-release
		fmt.Fprint(w, "data: {\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"content\":[]}}\n\n")
	}))
	defer upstream.Close()
	recorder := l.command("record", "--log", "calls", "--server", "crm", "--listen", "0", "--upstream", upstream.URL, "--actor-from", "header:X-User")
	stdout, err := recorder.StdoutPipe()
	l.check(err)
	l.check(recorder.Start())
	defer func() { _ = recorder.Process.Kill() }() // it has ended, unless the test failed
	url, err := bufio.NewReader(stdout).ReadString('\n')
	l.check(err)
	request, err := http.NewRequest(http.MethodPost, strings.TrimSpace(url), strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"slow"}}`))
	l.check(err)
	request.Header.Set("X-User", "zoe")
	response, err := http.DefaultClient.Do(request)
	l.check(err)
	defer response.Body.Close()
	for text := []byte(nil); len(text) == 0; time.Sleep(10 * time.Millisecond) {
		text, _ = os.ReadFile(l.path("calls"))
	}
	l.says(l.must(0, "backfill", "--vault", "vault", "--json", "calls").stdout, `"calls_added":1,`)

	close(release)
	_, err = io.Copy(io.Discard, response.Body)
	l.check(err)
	l.check(recorder.Process.Signal(os.Interrupt))
	l.check(recorder.Wait())
	both := strings.Split(strings.TrimSpace(l.read("calls")), "\n")
	second := l.backfill(both[1:], "--json").stdout
	l.says(second, `"calls_added":0,`)
	l.says(second, `"other_events_added":1,`)

	l.must(0, "ingest", "calls", "--out", "calls.parquet")
	l.says(l.must(0, "backfill", "--vault", "vault", "--json", "calls", "calls.parquet").stdout, `"calls_added":0,"calls_known":2,"calls_untimed":0,"other_events_added":0,`)
	l.says(l.must(0, "ingest", "calls.parquet").stdout, "zoe")
	l.reconcile(0, nil, both)
	// The response is judged with its call, as one finding.
	l.reconcile(1, []string{"modified slow outcome resultHash"}, []string{both[0], swap(t, both[1], `"outcome":"ok"`, `"outcome":"error"`)}, "--calls-only")
}
