package reconcile_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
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

var modelSeeds = flag.Uint64("seeds", 40, "how many histories TestModel tries")

// A world is one history, and the trail that is made of it.
type world struct {
	*testing.T
	history
	random *rand.Rand
	dir    string
	trust  reconcile.Trust
	files  int
}

func (w *world) write(r route, log []occurrence) ingest.Input {
	w.files++
	return r.write(w.random, filepath.Join(w.dir, fmt.Sprint("log-", w.files)), log)
}

func (w *world) backfill(inputs ...ingest.Input) pipeline.Result {
	upload := register.Options{APIKey: registrytest.APIKey, Rate: 5000}
	return must(pipeline.Backfill(context.Background(), pipeline.Options{Vault: filepath.Join(w.dir, "vault"), Inputs: inputs, Upload: upload}))
}

func (w *world) reconcile(inputs ...ingest.Input) (summary reconcile.Summary, findings string) {
	opts := reconcile.Options{Vault: filepath.Join(w.dir, "vault"), Inputs: inputs, Trust: w.trust}
	summary = must(reconcile.Run(context.Background(), opts, func(f reconcile.Finding) error {
		findings += fmt.Sprintln(f.Verdict, f.Kind, filepath.Base(f.SourceFile), f.Line, f.Changes, f.Note)
		return nil
	}))
	return summary, findings
}

func (w *world) isClean(what string, inputs ...ingest.Input) {
	w.Helper()
	if got, findings := w.reconcile(inputs...); got.Result != reconcile.Clean || got.Totals != (reconcile.Totals{Intact: w.calls}) {
		w.Fatalf("%s: want %d intact, got %+v %q\n%s", what, w.calls, got.Totals, got.Reasons, findings)
	}
}

// tamperings each change one occurrence of a log. Those from changesContext on need a container to show.
var tamperings = []struct {
	name  string
	apply func(log []occurrence, i int) []occurrence
}{
	{"edited", func(log []occurrence, i int) []occurrence {
		if body, isJSON := strings.CutPrefix(log[i].text, "{"); isJSON {
			log[i].text = `{"added":1,` + body
		} else {
			log[i].text += " again"
		}
		return log
	}},
	{"deleted", func(log []occurrence, i int) []occurrence { return slices.Delete(log, i, i+1) }},
	{"repeated", func(log []occurrence, i int) []occurrence { return slices.Insert(log, i, log[i]) }},
	{"forged", func(log []occurrence, i int) []occurrence {
		return slices.Insert(log, i, occurrence{fmt.Sprintf(`{"ts":%d,"tool":"forged"}`, log[i].time), log[i].host, log[i].time, 0})
	}},
	{"moved in time", func(log []occurrence, i int) []occurrence { log[i].time += 3_600_000; return log }},
	{"moved to another host", func(log []occurrence, i int) []occurrence {
		log[i].host = map[bool]string{true: "host-1", false: "host-0"}[log[i].host == "host-0"]
		return log
	}},
	{"stripped of its host", func(log []occurrence, i int) []occurrence { log[i].host = ""; return log }},
	{"stripped of its time", func(log []occurrence, i int) []occurrence { log[i].time = 0; return log }},
}

const changesContext = 4

func TestModel(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			w := &world{T: t, history: randomHistory(random), random: random, dir: t.TempDir()}
			registry := registrytest.New(t)
			created := must(pipeline.Init(pipeline.InitOptions{Vault: filepath.Join(w.dir, "vault"), Registry: registry.URL, CheckpointOnly: true}))
			w.trust = reconcile.Trust{Registry: registry.URL, Trail: created.Trail, Rate: 5000}
			registry.SetTime(time.Now().Add(-time.Hour))
			w.liveHonestly()
			registry.SetTime(time.Now())
			w.tamper()
		})
	}
}

// liveHonestly backfills the history night by night, and demands exact counts and no alarm.
func (w *world) liveHonestly() {
	var all, held []ingest.Input
	var added int64
	for _, night := range w.exports(w.random) {
		for _, file := range night {
			held = append(held, w.write(randomRoute(w.random, "json", "csv"), file))
		}
		if added == 0 && !slices.ContainsFunc(slices.Concat(night...), func(o occurrence) bool { return strings.Contains(o.text, "path") }) {
			continue // a trail does not begin without a call
		}
		result := w.backfill(held...)
		if added += result.Added; result.SecondVersions > 0 || len(result.Doubts) > 0 {
			w.Fatalf("an alarm in a backfill: %+v %q", result.Changed, result.Doubts)
		}
		all, held = append(all, held...), nil
	}
	if added != w.calls {
		w.Fatalf("%d calls were added, of %d", added, w.calls)
	}
	w.isClean("the exports", all...)
	whole := w.write(randomRoute(w.random, "json", "csv"), w.occurrences)
	w.isClean("one export", whole)
	w.isClean("one export and the others", append(all, whole)...)
	w.isClean("the bare events", w.write(randomRoute(w.random, "none"), w.occurrences))
	if again := w.backfill(whole); again.Added+again.Others+again.SecondVersions > 0 {
		w.Fatalf("the whole history adds %+v", again)
	}
}

// tamper demands that no single change passes, not even after a backfill took it in.
func (w *world) tamper() {
	var logs []ingest.Input
	for i, tampering := range tamperings {
		r, at := randomRoute(w.random, "json", "csv", "none"), w.random.IntN(len(w.occurrences))
		if i >= changesContext {
			r = randomRoute(w.random, "json", "csv")
		}
		logs = append(logs, w.write(r, tampering.apply(slices.Clone(w.occurrences), at)))
		got, findings := w.reconcile(logs[i])
		if found := got.Totals.Sum() - got.Totals.Intact; found < 1 || found > 2 || got.Result == reconcile.Clean {
			w.Fatalf("%+v was %s, by the route %+v: %s with %+v\n%s", w.occurrences[at], tampering.name, r, got.Result, got.Totals, findings)
		}
	}
	w.trust.Before = time.Now().Add(-time.Minute)
	i := w.random.IntN(len(logs))
	w.backfill(logs[i])
	if got, _ := w.reconcile(logs[i]); got.Totals.Sum() == got.Totals.Intact {
		w.Fatalf("an event that was %s passes after a backfill", tamperings[i].name)
	}
}
