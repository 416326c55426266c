package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// recovered recovers the lab's trail, and demands that the result reconciles clean.
func (l *lab) recovered(flags ...string) string {
	l.Helper()
	l.must(0, l.pinned("recover", append(flags, "--key", "vault.key", "--force", "--out", "recovered.txt")...)...)
	l.must(0, l.pinned("reconcile", append(flags, "recovered.txt")...)...)
	return l.read("recovered.txt")
}

func TestRecoverGivesAPlainLogBackAsItWas(t *testing.T) {
	l := newLab(t)
	toolUse := `{"type":"tool_use","id":"toolu_%d","name":"mcp__files__read","input":{}}`
	several := fmt.Sprintf(`{"type":"assistant","uuid":"u","sessionId":"s","timestamp":%q,"message":{"role":"assistant","content":[`+toolUse+`,`+toolUse+`]}}`, stamp(l.at(3)), 1, 2)
	log := slices.Concat(l.calls(0, 2), []string{l.call(1), "[INFO] the cache is warm, at last", several}, bareRPC(0, 3), l.calls(4, 6))
	l.says(l.backfill(log).stderr, "Read 10 calls")
	if got := l.recovered(); got != l.read("night") {
		t.Errorf("got:\n%swant:\n%s", got, l.read("night"))
	}
	if info, err := os.Stat(l.path("recovered.txt")); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	l.recovered("--since", stamp(l.at(1)), "--until", stamp(l.at(5)))
	l.says(l.must(2, l.pinned("recover", "--out", "x")...).stderr, "--key")
	l.says(l.must(2, l.pinned("recover", "--key", "vault.key", "--out", "vault/x")...).stderr, "would change the input")
}

func TestRecoveredEventsKeepTheirContext(t *testing.T) {
	l := newLab(t)
	l.backfill(l.splunkRPC(0, 9))
	request, response := rpc(1)
	docker := func(text string, i int) string {
		return fmt.Sprintf(`{"log":%q,"stream":"stdout","time":%q}`, text+"\n", stamp(l.at(i)))
	}
	l.backfill([]string{docker(request, 20), docker(response, 21), docker("listening", 22)})
	l.backfill([]string{"_time,host,user,tool,outcome", stamp(l.at(30)) + ",gw2,ann,csv-tool,ok", stamp(l.at(31))[:19] + ",gw2,bob,csv-tool,ok"}, "--timezone", "UTC")
	l.backfill([]string{
		strings.ReplaceAll(l.call(40), `,"`, ",\n  \""), swap(t, l.call(41), "secret", "caf\xe9"), l.call(42)[:60], "tool,actor", "text that ends with {",
		l.call(43) + l.call(43), l.call(44),
	})
	got := l.recovered()
	l.recovered("--host", "gateway", "--since", stamp(l.at(4)))
	l.says(l.backfill(strings.Split(strings.TrimSpace(got), "\n")).stderr, "0 new")

	// The wrapper is no way round a check.
	l.must(1, l.pinned("reconcile", l.write("log", []string{swap(t, got, "secret-3", "public-3")}))...)
	l.must(1, l.pinned("reconcile", l.write("log", []string{swap(t, got, `"host":"gateway"`, `"host":"other"`)}))...)
	l.must(1, l.pinned("reconcile", l.write("log", []string{swap(t, got, `"host":"gateway"`, `"host":"gateway","approved":true`)}))...)
}

func TestFormat1CanBeSearchedAndRecovered(t *testing.T) {
	l, url, _ := fixtureLab(t, "format-1")
	flags := []string{"--vault", "vault", "--registry", url, "--trail", fixtureTrail, "--trust-before", "2027-01-03T00:00:00Z"}
	keys := []string{"--key", "holder.key", "--key", "second.key"}
	l.must(0, slices.Concat([]string{"recover", "--out", "recovered.log"}, flags, keys)...)
	l.must(0, append([]string{"reconcile", "recovered.log"}, flags...)...)
	l.says(l.must(0, append([]string{"search"}, flags...)...).stdout, "read")
	l.says(l.must(3, slices.Concat([]string{"recover", "--out", "some.log"}, flags, keys[:2])...).stderr, "No --key opens")
}
