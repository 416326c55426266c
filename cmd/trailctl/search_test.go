package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// pinned returns a command's arguments with the lab's vault, registry and trail.
func (l *lab) pinned(command string, flags ...string) []string {
	return append([]string{command, "--vault", "vault", "--registry", l.registry.URL, "--rate", "5000", "--trail", l.trail}, flags...)
}

// search demands an exit code, and these rows as "tool outcome", with the kind and verdict of any but an intact call.
func (l *lab) search(code int, want []string, flags ...string) outcome {
	l.Helper()
	got := l.must(code, l.pinned("search", append(flags, "--format", "jsonl")...)...)
	var rows []string
	for line := range strings.Lines(got.stdout) {
		r := decodeJSON[map[string]any](l, line)
		rows = append(rows, strings.TrimSuffix(fmt.Sprintf("%v %v %v %v", r["tool"], r["outcome"], r["kind"], r["verdict"]), " call intact"))
	}
	if diff := cmp.Diff(want, rows, cmpopts.EquateEmpty()); diff != "" {
		l.Errorf("search %v (-want +got):\n%s%s", flags, diff, got.stderr)
	}
	return got
}

func found(numbers ...int) (rows []string) {
	for _, i := range numbers {
		rows = append(rows, fmt.Sprintf("tool-%d ok", i))
	}
	return rows
}

func TestSearchFilters(t *testing.T) {
	l := newLab(t)
	events := l.calls(0, 8)
	events[5] = swap(t, events[5], `"outcome":"ok"`, `"outcome":"denied"`)
	events[6] = swap(t, events[6], "secret-6", `\u0073ecret-6`)
	events[7] = swap(t, events[7], `"region"`, `"note":"\u001b[2J","region"`)
	events[7] = swap(t, events[7], "agent:1", `agent:\u001b[31m`)
	rows := l.splunk(events)
	slices.Reverse(rows)
	l.backfill(rows)

	all := l.search(0, slices.Concat(found(0, 1, 2, 3, 4), []string{"tool-5 denied"}, found(6, 7)))
	if regexp.MustCompile(`secret|0x[0-9a-f]{32}`).MatchString(all.stdout) {
		t.Errorf("an argument or a hash is shown with no key:\n%s", all.stdout)
	}
	l.search(0, found(3, 6), "--actor", "agent:0", "--since", stamp(l.at(1)), "--host", "gateway")
	l.search(0, found(1), "--tool", "tool-1", "--tool", "tool-2", "--server", "server-1", "--until", stamp(l.at(2)))
	l.search(0, []string{"tool-5 denied"}, "--outcome", "denied")
	l.says(l.search(0, found(2, 6), "--match", "secret-[26]", "--key", "vault.key").stdout, "/srv/secret-2")
	l.search(3, nil, "--host", "other")
	l.says(l.search(0, found(7), "--since", stamp(l.at(7)), "--until", "now").stderr, "cover only")
	if table := l.must(0, l.pinned("search", "--key", "vault.key")...).stdout; strings.Contains(table, "\x1b") {
		t.Errorf("log text reaches the terminal as it is: %q", table)
	}
	l.must(0, l.pinned("search", "--out", "a.csv", "--out", "a.parquet", "--out", "a.arrow")...)
	l.says(l.read("a.csv"), "tool-4")
	l.says(l.must(2, l.pinned("search", "--match", "x")...).stderr, "--key")
	l.says(l.must(2, l.pinned("search", "--outcome", "fine")...).stderr, "no outcome")
	l.says(l.must(2, "search", "--vault", "vault").stderr, "--registry")
	l.says(l.must(3, "search", "--vault", "vault", "--registry", l.registry.URL).stderr, "fresh forgery")
	if other := l.must(1, "search", "--vault", "vault", "--registry", l.registry.URL, "--trail", fixtureTrail); strings.Contains(other.stdout, "tool-") {
		t.Errorf("the calls of another trail are shown:\n%s", other.stdout)
	}
}

func TestSearchJoinsWhatWasBackfilledApart(t *testing.T) {
	l := newLab(t)
	request := func(id, second int) string {
		return splunkRow(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"tool-%d"}}`, id, second), l.at(second))
	}
	reply := func(id, second int, body string) string {
		return splunkRow(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,%s}`, id, body), l.at(second))
	}
	const failed = `"error":{"code":-32000,"message":"disk on fire"}`
	l.backfill([]string{
		request(1, 0), request(1, 1), request(2, 2), request(3, 3), reply(3, 4, `"result":{"task":{"taskId":"job-1","status":"working"}}`),
		splunkRow(`{"jsonrpc":"2.0","id":2,"method":"resources/read"}`, l.at(5)),
	})
	l.backfill([]string{
		reply(1, 10, failed), reply(2, 11, `"error":{"code":-32002,"message":"no such resource"}`),
		reply(9, 12, `"result":{"content":[{"type":"text","text":"42 rows"}],"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"job-1"}}}`),
	})
	l.search(0, []string{"tool-0 unknown", "tool-1 error", "tool-2 unknown", "tool-3 ok"})
	l.search(0, []string{"tool-1 error"}, "--outcome", "error", "--until", stamp(l.at(2)))
	l.says(l.search(0, []string{"tool-1 error"}, "--match", "on fire", "--key", "vault.key").stdout, "disk on fire")
	l.search(0, []string{"tool-3 ok"}, "--match", "42 rows", "--id", "job-1", "--key", "vault.key")
	l.says(l.search(3, nil, "--match", "no such resource", "--key", "vault.key").stderr, "1 other event")

	got := l.must(0, l.pinned("recover", "--key", "vault.key", "--tool", "tool-1", "--out", "-")...).stdout
	if l.says(got, "disk on fire"); strings.Count(got, "\n") != 2 {
		t.Errorf("want the request and its response, got:\n%s", got)
	}
	if receipts := l.export("--outcome", "error", "--tool", "tool-1", "--key", "vault.key"); len(receipts) != 2 {
		t.Errorf("want receipts for the request and its response, got %q", receipts)
	}
}

func TestSearchMarksWhatIsNotVouchedFor(t *testing.T) {
	l := newLab(t)
	l.registry.SetTime(l.at(100))
	l.backfill(l.calls(0, 4))
	l.registry.SetTime(l.at(200))
	edited := l.calls(0, 5)
	edited[2] = swap(t, edited[2], "agent:2", "agent:9")
	l.must(1, "backfill", "--vault", "vault", "--checkpoint-only", l.write("night", edited))

	l.search(3, []string{"tool-2 ok", "tool-2 ok version modified"}, "--actor", "agent:2")
	l.search(3, []string{"tool-1 ok", "tool-4 ok call uncovered"}, "--actor", "agent:1", "--trust-before", stamp(l.at(150)))
	got := l.must(0, l.pinned("recover", "--key", "vault.key", "--out", "-")...)
	if l.says(got.stderr, "1 second version"); got.stdout != strings.Join(l.calls(0, 5), "\n")+"\n" {
		t.Errorf("not the log as it was first registered:\n%s", got.stdout)
	}
}

func TestEpisodesLeadToSearchesThatRun(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs bash")
	}
	l := newLab(t)
	l.keygen("issuer.key")
	signer := regexp.MustCompile(`0x[0-9a-fA-F]{40}\b`).FindString(l.backfill(l.calls(0, 9), "--issuer-key", "issuer.key").stderr)
	log := l.write("log", slices.Delete(l.calls(0, 9), 4, 5))
	report := l.must(1, l.pinned("reconcile", log, "--signer", signer, "--max-lag", "5d", "--trust-before", stamp(time.Now().Add(time.Minute)))...).stdout
	command := regexp.MustCompile(`trailctl search .*--signer .*--max-lag .*--trust-before .*`).FindString(report)
	shell := exec.Command("bash", "-c", command)
	shell.Dir = l.dir
	output, err := shell.CombinedOutput()
	l.check(err)
	l.says(string(output), "tool-4")
	l.says(string(output), "Found 3 calls")
}

func TestDamageHidesNoOtherBlock(t *testing.T) {
	l := newLab(t)
	l.backfill(l.calls(0, 1100))
	l.backfill(l.calls(1100, 1102))
	l.backfill(l.calls(1102, 1104))
	l.remove("vault/runs/000002/0001.parquet")
	sealed := []byte(l.read("vault/runs/000001/0001.events"))
	sealed[100]++
	l.check(os.Chmod(l.path("vault/runs/000001/0001.events"), 0o600))
	l.check(os.WriteFile(l.path("vault/runs/000001/0001.events"), sealed, 0o600))

	l.says(l.search(1, found(1099, 1102, 1103), "--since", stamp(l.at(1099))).stderr, "000002/0001.parquet is lost")
	l.search(0, found(1102, 1103), "--since", stamp(l.at(1102))) // it reads neither
	got := l.must(1, l.pinned("recover", "--key", "vault.key", "--out", "-")...)
	if l.says(got.stderr, "were edited"); got.stdout != strings.Join(append(l.calls(1024, 1100), l.calls(1102, 1104)...), "\n")+"\n" {
		t.Errorf("recovered %d lines, and not those of the sound blocks", strings.Count(got.stdout, "\n"))
	}
}
