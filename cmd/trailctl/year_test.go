package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"trailctl/ingest"
	"trailctl/internal/registry/registrytest"
	"trailctl/pipeline"
	"trailctl/reconcile"
	"trailctl/register"
)

// A year is a team's Splunk, its nightly backfill and its weekly check.
type year struct {
	*lab
	events []indexedEvent
	key    string
	used   map[reconcile.CauseKind]bool
}

const secondsInDay = 24 * 3600

func (y *year) rows(keep func(indexedEvent) bool) (rows []string) {
	for _, e := range y.events {
		if keep(e) {
			rows = append(rows, splunkRow(e.raw, e.at))
		}
	}
	return rows
}

// live makes a day's calls, and backfills what was indexed on it.
func (y *year) live(day int) {
	const retired, shipperChanged = 100, 150
	for i := range 6 {
		second := day*secondsInDay + 3600*(i+1) + i
		e := indexedEvent{y.call(second), y.at(second), y.at(second)}
		if day >= retired {
			e.raw = strings.Replace(e.raw, "server-1", "server-0", 1)
		}
		if day >= shipperChanged {
			e.raw = shipped([]string{e.raw})[0]
		}
		if i == 2 && day%45 == 10 {
			e.indexed = e.at.AddDate(0, 0, 3)
		}
		y.events = append(y.events, e)
	}
	from, until := y.at(day*secondsInDay), y.at((day+1)*secondsInDay)
	y.events = slices.DeleteFunc(y.events, func(e indexedEvent) bool { return e.at.Before(until.AddDate(0, 0, -30)) })
	y.registry.SetTime(until)
	night := y.write("night", y.rows(func(e indexedEvent) bool { return !e.indexed.Before(from) && e.indexed.Before(until) }))
	result, err := pipeline.Backfill(y.Context(), pipeline.Options{
		Vault: y.path("vault"), Inputs: []ingest.Input{{Name: y.path(night)}}, CheckpointOnly: true, Upload: register.Options{APIKey: registrytest.APIKey, Rate: 5000},
	})
	if y.check(err); len(result.Reasons) > 0 || result.SecondVersions > 0 {
		y.Fatalf("day %d: %+v", day, result)
	}
}

// checkWeek runs the routine check, does what its output says, and returns the findings that took an order.
func (y *year) checkWeek(now time.Time, days int) (explained []string) {
	y.write("log", y.rows(func(e indexedEvent) bool { return e.indexed.Before(now) }))
	flags := map[string]string{"--since": stamp(now.AddDate(0, 0, -days)), "--until": stamp(now)}
	for round := 0; ; round++ {
		args := []string{"reconcile", "--vault", "vault", "--trail", y.trail, "--registry", y.registry.URL, "--rate", "5000", "--cache", "cache", "--json", "--force", "--out", "findings.jsonl", "log"}
		for flag, value := range flags {
			args = append(args, flag, value)
		}
		got := y.run(args...)
		if got.code == 0 {
			return explained
		} else if round == 1 || got.code == 2 {
			y.Fatalf("on %s: exit %d\n%s%s", now, got.code, got.stderr, got.stdout)
		}
		for _, cause := range decodeJSON[told](y.lab, got.stdout).Causes {
			for pair := range slices.Chunk(cause.Flags, 2) {
				flags[pair[0]] = pair[1]
			}
			if y.used[cause.Kind] = true; cause.Order != nil && len(cause.Flags) == 0 {
				for line := range strings.Lines(y.read("findings.jsonl")) {
					explained = append(explained, decodeJSON[row](y.lab, line).String())
				}
				y.order(0, "explain", "findings.jsonl", "--key", y.key)
			}
		}
	}
}

func TestATrailLivesForAYear(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes 365 runs")
	}
	y := &year{lab: newHeldLab(t), key: "holder.key", used: map[reconcile.CauseKind]bool{}}
	y.start = y.start.AddDate(0, 0, -366)
	var explained []string
	var planted string
	for day := range 365 {
		switch y.live(day); day {
		case 30:
			y.order(0, "prune", "--keep", "180d", "--yes")
		case 200:
			y.order(0, "erase", "--actor", "agent:2", "--yes")
		case 220:
			y.order(0, "rekey", "--holder", y.keygen("next.key"))
			y.key = "next.key"
		case 39*7 + 3:
			at := len(y.events) - 9
			planted = "missing " + memberText(y.events[at].raw, "tool")
			y.events = slices.Delete(y.events, at, at+1)
		}
		if day%7 == 6 {
			days := 7
			if day%28 == 6 { // now and then, someone asks for more than Splunk keeps
				days = 60
			}
			explained = append(explained, y.checkWeek(y.at((day+1)*secondsInDay), days)...)
		}
	}
	if !slices.Equal(explained, []string{planted}) || !y.used[reconcile.Retention] || !y.used[reconcile.RegisteredLate] {
		t.Errorf("found %q, want only %q; the causes were %v", explained, planted, y.used)
	}
	if state := y.status(0, "--max-age", "3d", "--server", "server-0", "--key", y.key); state.Calls > 6*182 || state.Orders != 4 {
		t.Errorf("%+v", state)
	}
	y.status(3, "--max-age", "3d", "--server", "server-0", "--server", "never-logged")
}
