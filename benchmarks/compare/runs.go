package main

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"time"

	"trailctl/benchmarks/workload"
	"trailctl/ingest"
	"trailctl/internal/registry"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
	"trailctl/pipeline"
	"trailctl/register"
)

// A follow at the default interval makes this many runs in an hour. Here one of them has the hour's calls.
const runsPerHour, callsPerHour = 360, 100

// history makes the vault of a follow that has run for some hours, up to end. It returns its registry, and its trail id.
func (b *bench) history(name string, hours int, end time.Time) (*httptest.Server, string) {
	check(registry.Create(b.path(name + ".db")))
	file := must(registry.OpenFile(b.path(name + ".db")))
	var clock atomic.Int64
	file.Now = func() time.Time { return time.Unix(clock.Load(), 0) }
	server := httptest.NewServer(registry.Handler(file, apiKey, log.Printf))
	created := must(pipeline.Init(pipeline.InitOptions{Vault: b.path(name), Registry: server.URL, CheckpointOnly: true}))
	for hour := -hours; hour < 0; hour++ {
		clock.Store(end.Add(time.Duration(hour+1) * time.Hour).Unix())
		calls := b.hoursLog(hour, 1, end)
		must(pipeline.Backfill(context.Background(), pipeline.Options{
			Vault: b.path(name), Inputs: []ingest.Input{{Name: b.path(calls)}}, Upload: register.Options{APIKey: apiKey, Rate: 1e6},
		}))
		b.remove(calls)
		v := must(vault.Open(b.path(name)))
		for i := 1; i < runsPerHour && hour < -1; i++ {
			head, w := v.Head().Manifest, must(v.NewRun())
			must(w.Commit(trail.Manifest{CreatedAt: head.CreatedAt, Holder: head.Holder, DataKey: head.DataKey, CheckpointOnly: true, Followed: true}, nil))
		}
		v.Close()
	}
	return server, created.Trail
}

// hoursLog writes the calls of some hours, which count from end.
func (b *bench) hoursLog(first, hours int, end time.Time) string {
	const origin = 100_000 // hours before the end
	return b.log(workload.Options{
		First: (origin + first) * callsPerHour, Calls: hours * callsPerHour, Start: end.Add(-origin * time.Hour), Spacing: time.Hour / callsPerHour,
	})
}

func (b *bench) manyRuns() {
	heading(fmt.Sprintf("A vault of %d runs, two cores", b.runs))
	end := time.Now().Truncate(time.Hour).Add(-time.Hour).UTC()
	trust := map[string][]string{}
	for name, hours := range map[string]int{"old": b.runs/runsPerHour + 2, "young": 26} {
		server, id := b.history(name, hours, end)
		defer server.Close()
		trust[name] = []string{"--vault", name, "--registry", server.URL, "--trail", id, "--rate", "100000"}
	}
	checkDay := func(name string, flags ...string) cost {
		return b.trailctl(twoCores, 0, slices.Concat([]string{"reconcile", b.hoursLog(-24, 24, end), "--since", end.AddDate(0, 0, -1).Format(time.RFC3339)}, trust[name], flags)...)
	}
	for _, work := range []struct {
		name, target string
		measure      func(vault string) cost
	}{
		{"`status`", "< 0.2 s", func(name string) cost { return b.trailctl(twoCores, 0, "status", "--vault", name) }},
		{"`reconcile` of one day", "about 1", func(name string) cost { return checkDay(name) }},
		{"The same again, with `--cache`", "about 1", func(name string) cost { return checkDay(name, "--cache", name+".cache") }},
		{"A backfill of the last hour again", "< 1 s", func(name string) cost {
			return b.trailctl(twoCores, 0, "backfill", "--vault", name, "--rate", "100000", b.hoursLog(-1, 1, end))
		}},
	} {
		m := inTurn(b.rounds+2, func() cost { return work.measure("old") }, func() cost { return work.measure("young") })
		row(work.name, m[0].String(), "a day-old vault: "+m[1].String(), m[0].seconds/m[1].seconds, work.target)
	}
}
