package main

import (
	"encoding/json/v2"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"trailctl/benchmarks/workload"
	"trailctl/internal/registry"
)

func (b *bench) formats() {
	calls := b.calls / 4
	heading(fmt.Sprintf("Other formats: backfill of %d calls, one core", calls))
	plain := b.log(workload.Options{Calls: calls})
	prepare(b.dir, "gzip", "-kf", plain)
	names := []string{"JSON Lines", "Splunk JSON", "Splunk CSV", "Gzip", "Paired JSON-RPC in Splunk JSON"}
	logs := []string{plain, b.log(workload.Options{Calls: calls, Form: workload.SplunkJSON}), b.log(workload.Options{Calls: calls, Form: workload.SplunkCSV}),
		plain + ".gz", b.log(workload.Options{Calls: calls, Form: workload.JSONRPC})}
	for _, form := range workload.Transports {
		names, logs = append(names, string(form)), append(logs, b.log(workload.Options{Calls: calls, Form: form}))
	}
	var measurements []func() cost
	for _, log := range logs {
		measurements = append(measurements, func() cost { return b.fresh(oneCore, "vault", log) })
	}
	splunk := serveExport(b.path(logs[1]))
	defer splunk.Close()
	noisy := b.log(workload.Options{Calls: calls, Form: workload.Noisy})
	names = append(names, "A pull from Splunk on loopback", "Nine other events with each call")
	measurements = append(measurements,
		func() cost { return b.fresh(oneCore, "vault", "--search=index=mcp", "--splunk", splunk.URL) },
		func() cost { return b.fresh(oneCore, "vault", noisy) })
	m := inTurn(b.rounds, measurements...)
	for i := 1; i < len(m); i++ {
		target := "≤ 1.5"
		if i == len(m)-1 { // it has ten times the events
			target = ""
		}
		row(names[i], m[i].perCall(calls), names[0]+": "+m[0].perCall(calls), m[i].seconds/m[0].seconds, target)
	}
	b.remove(append(logs, noisy)...)
}

// serveExport answers every search with the rows of a file, and then marks their end as Splunk does.
func serveExport(path string) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			rows := must(os.Open(path))
			defer rows.Close()
			must(io.Copy(w, io.MultiReader(rows, strings.NewReader(`{"preview":false,"lastrow":true}`+"\n"))))
		}
	}))
}

// A step is one command of several that follow each other. The first is a backfill.
type step struct {
	work, target string
	measure      func() cost
}

func (b *bench) timeSteps(steps []step) {
	var measurements []func() cost
	for _, s := range steps {
		measurements = append(measurements, s.measure)
	}
	m := inTurn(b.rounds, measurements...)
	for i, s := range steps {
		row(s.work, m[i].String(), "the backfill's time", m[i].seconds/m[0].seconds, s.target)
	}
}

func (b *bench) checks() {
	heading(fmt.Sprintf("Checks of %d calls, two cores", b.calls))
	log, altered := b.log(workload.Options{Calls: b.calls}), b.log(workload.Options{Calls: b.calls, Altered: true})
	export := func(flags ...string) cost {
		return b.trailctl(twoCores, 0, append([]string{"export", "--vault", "vault", "--force", "--out", "receipts.jsonl"}, flags...)...)
	}
	find := func(code int, args ...string) cost {
		return b.trailctl(twoCores, code, append(args, "--vault", "vault", "--registry", "vault.registry", "--force", "--out", "found.jsonl")...)
	}
	checks := []step{
		{"Backfill", "≤ 400 MiB", func() cost { return b.fresh(twoCores, "vault", log) }},
		{"`reconcile`, a clean log", "≤ 1, 400 MiB", func() cost { return b.reconcile(twoCores, 0, "vault", log) }},
		{"`reconcile`, every call changed, to JSON Lines", "≤ 2.5, 400 MiB", func() cost { return b.reconcile(twoCores, 1, "vault", altered, "--format", "jsonl") }},
		{"The same, to HTML", "", func() cost { return b.reconcile(twoCores, 1, "vault", altered, "--format", "html") }},
		{"`search --match`", "≤ 1", func() cost { return find(3, "search", "--key", "vault.key", "--match", "no such (word|text)") }},
		{"`recover`", "≤ 1", func() cost { return find(0, "recover", "--key", "vault.key") }},
		{"`export --key`", "", func() cost { return export("--key", "vault.key") }},
		{"`export`", "", func() cost { return export() }},
		{"`verify`", "≤ 2.5", func() cost {
			return b.trailctl(twoCores, 0, "verify", "--registry", "vault.registry", "receipts.jsonl")
		}},
		{"Backfill of the same log again", "", func() cost { return b.trailctl(twoCores, 0, "backfill", "--vault", "vault", log) }},
	}
	b.timeSteps(checks)
	b.remove("receipts.jsonl", "found.jsonl", altered)
}

const apiKey = "benchmark"

func (b *bench) register() {
	const calls, rate, latency = 10_000, 500, 100 * time.Millisecond
	heading("Upload")
	check(registry.Create(b.path("remote.db")))
	handler := registry.Handler(must(registry.OpenFile(b.path("remote.db"))), apiKey, log.Printf)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(latency)
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	b.remove("remote")
	b.trailctl(twoCores, 3, "backfill", "--vault", "remote", "--init", "--registry", server.URL, "--max-time", "1ms", b.log(workload.Options{Calls: calls}))
	took := b.trailctl(twoCores, 0, "register", "--vault", "remote", "--rate", fmt.Sprint(rate))
	row(fmt.Sprintf("`register --rate %d`, %d calls, replies after %s", rate, calls, latency),
		fmt.Sprintf("%.0f calls a second", calls/took.seconds), "the rate", calls/took.seconds/rate, "≥ 0.95")
}

func (b *bench) small() {
	heading("Small jobs, whole process, two cores")
	log := b.log(workload.Options{Calls: 10})
	m := inTurn(7*b.rounds,
		func() cost { return b.trailctl(twoCores, 0, "--version") },
		func() cost { return b.fresh(twoCores, "vault", log) },
		func() cost { return b.reconcile(twoCores, 0, "vault", log) })
	for i, work := range []string{"`--version`", "`backfill --init` of ten calls", "`reconcile` of ten calls"} {
		row(work, m[i].String(), "", 0, "")
	}
	for _, leaves := range []int{1, 100, 50_000} {
		check(os.WriteFile(b.path("document"), []byte("["+strings.Repeat(`"text",`, leaves-1)+"1]\n"), 0o600))
		m := inTurn(b.rounds, func() cost {
			return b.time(job{cores: twoCores, stdin: "document", args: []string{b.binary, "commit"}})
		})
		row(fmt.Sprintf("`commit` with proofs, leaves: %d", leaves), m[0].String(), "", 0, "")
	}
}

func (b *bench) scale() {
	const night = 100_000
	const spacing = 24 * time.Hour / night
	heading(fmt.Sprintf("A vault of %d calls, two cores", b.large))
	start := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	logOf := func(first, calls int) string {
		return b.log(workload.Options{First: first, Calls: calls, Start: start, Spacing: spacing})
	}
	whole, tenth := logOf(0, b.large), logOf(0, b.large/10)
	m := inTurn(1,
		func() cost { return b.fresh(twoCores, "tenth", tenth) },
		func() cost { return b.fresh(twoCores, "large", whole) },
		func() cost { return b.reconcile(twoCores, 0, "tenth", tenth) },
		func() cost { return b.reconcile(twoCores, 0, "large", whole) })
	for i, work := range []string{"Backfill, timed once", "`reconcile`, timed once"} {
		row(work, m[2*i+1].String(), "a tenth: "+m[2*i].String(), m[2*i+1].seconds/m[2*i].seconds, "≤ 11, 400 MiB")
	}
	b.remove(whole, tenth)

	// Both vaults end with the same day.
	last := b.large - night
	b.fresh(twoCores, "vault", logOf(last, night))
	moment := func(call int) string { return start.Add(time.Duration(call) * spacing).Format(time.RFC3339Nano) }
	added := map[string]int{}
	for _, work := range []struct {
		name    string
		rounds  int
		measure func(vault string) cost
	}{
		{"`status`", 7 * b.rounds, func(vault string) cost { return b.trailctl(twoCores, 0, "status", "--vault", vault) }},
		{"`export` of one call", 7 * b.rounds, func(vault string) cost {
			return b.trailctl(twoCores, 0, "export", "--vault", vault, "--since", moment(last+777), "--until", moment(last+778))
		}},
		{"`reconcile` of one day", b.rounds, func(vault string) cost {
			return b.reconcile(twoCores, 0, vault, "--since", moment(last), "--until", moment(b.large), logOf(last, night))
		}},
		{fmt.Sprintf("A night of %d calls", night), b.rounds, func(vault string) cost {
			added[vault] += night
			return b.trailctl(twoCores, 0, "backfill", "--vault", vault, logOf(last+added[vault], night))
		}},
	} {
		m := inTurn(work.rounds, func() cost { return work.measure("large") }, func() cost { return work.measure("vault") })
		row(work.name, m[0].String(), fmt.Sprintf("a vault of %d: %s", night, m[1]), max(m[0].seconds/m[1].seconds, m[0].mebibytes/m[1].mebibytes), "≤ 1.5, in both")
	}
	day := []string{"--since", moment(last), "--until", moment(b.large)}
	m = inTurn(b.rounds, func() cost { return b.search("large", day...) }, func() cost { return b.search("vault", day...) })
	row("`search` of one day", m[0].String(), fmt.Sprintf("a vault of %d: %s", night, m[1]), m[0].seconds/m[1].seconds, "about 1 s")

	actor := b.firstActor(logOf(0, 1))
	erased, erasedTenth := b.erase("large", actor), b.erase("tenth", actor)
	row("`erase` of one actor, timed once", erased.String(), "a tenth: "+erasedTenth.String(), erased.mebibytes/erasedTenth.mebibytes, "flat memory")
}

func (b *bench) search(vault string, flags ...string) cost {
	return b.trailctl(twoCores, 0, slices.Concat([]string{"search", "--format", "jsonl"}, at(vault), flags)...)
}

func (b *bench) erase(vault, actor string) cost {
	return b.trailctl(twoCores, 0, "erase", "--vault", vault, "--key", vault+".key", "--actor", actor, "--reason", "benchmark", "--yes")
}

func (b *bench) firstActor(log string) string {
	var record struct {
		Actor string `json:"actor"`
	}
	check(json.Unmarshal(must(exec.Command(b.binary, "ingest", "--format", "jsonl", b.path(log)).Output()), &record))
	return record.Actor
}
