package reconcile_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"trailctl/ingest"
	"trailctl/pipeline"
	"trailctl/reconcile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type call struct {
	millis                             int64
	server, tool, actor, args, outcome string
	id, extra                          string
}

func (c call) String() string {
	return fmt.Sprintf(`{"ts":%d,"server":%q,"tool":%q,"actor":%q,"args":{"q":%q},"outcome":%q,"extra":%q%s}`+"\n",
		c.millis, c.server, c.tool, c.actor, c.args, c.outcome, c.extra, c.id)
}

func writeLog(dir string, calls []call) []ingest.Input {
	var text strings.Builder
	for _, c := range calls {
		text.WriteString(c.String())
	}
	path := filepath.Join(dir, "log")
	must(0, os.WriteFile(path, []byte(text.String()), 0o600))
	return must(ingest.Expand([]string{path}))
}

var edits = []struct {
	fields string
	apply  func(*call)
}{
	{"ts eventHash", func(c *call) { c.millis++ }},
	{"server eventHash", func(c *call) { c.server += "x" }},
	{"tool eventHash", func(c *call) { c.tool += "x" }},
	{"actor eventHash", func(c *call) { c.actor += "x" }},
	{"argsHash eventHash", func(c *call) { c.args += "x" }},
	{"outcome eventHash", func(c *call) { c.outcome = "denied" }},
	{"eventHash", func(c *call) { c.extra += "x" }},
	{"actor argsHash eventHash", func(c *call) { c.actor, c.args = "nobody", "nothing" }},
}

func TestFindingsAreExactlyTheEdits(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
			calls := randomCalls(random, 2+random.IntN([]int{10, 100, 100, 2500}[seed%4]))
			vault := filepath.Join(dir, "vault")
			created := must(pipeline.Init(pipeline.InitOptions{Vault: vault, CheckpointOnly: true}))
			for done := 0; done < len(calls); {
				from, to := random.IntN(done+1), min(len(calls), done+1+random.IntN(len(calls)))
				must(pipeline.Backfill(context.Background(), pipeline.Options{Vault: vault, Inputs: writeLog(dir, calls[from:to])}))
				done = to
			}
			log, want := tamper(random, calls)

			var got []string
			summary := must(reconcile.Run(context.Background(),
				reconcile.Options{Vault: vault, Inputs: writeLog(dir, log), Trust: reconcile.Trust{Registry: created.Registry}, All: true},
				func(f reconcile.Finding) error {
					words := []string{string(f.Verdict), fmt.Sprint(f.Record.Time.Millis)}
					for _, change := range f.Changes {
						words = append(words, change.Field)
					}
					got = append(got, strings.Join(words, " "))
					return nil
				}))
			slices.Sort(got)
			slices.Sort(want)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("findings (-want +got):\n%s", diff)
			}
			var byServer, byTime int64
			for _, server := range summary.ByServer {
				byServer += server.Totals.Sum()
			}
			for _, bucket := range summary.Timeline.Buckets {
				byTime += bucket.Totals.Sum()
			}
			if n := int64(len(want)); summary.Totals.Sum() != n || byServer != n || byTime != n || len(summary.Timeline.Buckets) > 512 {
				t.Errorf("%d rows, and totals of %d, %d by server and %d by time", n, summary.Totals.Sum(), byServer, byTime)
			}
		})
	}
}

// randomCalls draws from few values, so that many calls differ only in their time.
func randomCalls(random *rand.Rand, n int) []call {
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	withIDs, millis := random.IntN(2) == 0, int64(1787700000000)
	calls := make([]call, n)
	for i := range calls {
		millis += 100 + random.Int64N(5000)
		calls[i] = call{millis, pick("files", "mail"), pick("read", "送信"), pick("a", "b"), pick("x", "y", "z"), pick("ok", "error"), "", ""}
		if withIDs {
			calls[i].id = fmt.Sprintf(`,"id":"call-%d"`, i)
		}
	}
	return calls
}

func tamper(random *rand.Rand, calls []call) (log []call, want []string) {
	for i, c := range calls {
		verdict := fmt.Sprint("intact ", c.millis)
		switch edit := edits[random.IntN(len(edits))]; random.IntN(12) {
		case 0:
			want = append(want, fmt.Sprint("missing ", c.millis))
			continue
		case 1:
			verdict = fmt.Sprint("modified ", c.millis, " ", edit.fields)
			edit.apply(&c)
		case 2:
			if i < len(calls)-1 {
				log = append(log, call{c.millis + 50, c.server, "forged", c.actor, "forged", "ok", "", ""})
				want = append(want, fmt.Sprint("inserted ", c.millis+50))
			}
		case 3:
			log, want = append(log, c), append(want, fmt.Sprint("inserted ", c.millis))
		}
		log, want = append(log, c), append(want, verdict)
	}
	random.Shuffle(len(log), func(i, j int) { log[i], log[j] = log[j], log[i] })
	return log, want
}

// Among this many calls, traits that were compared on 32 bits would pair some strangers.
func TestEveryCallChanged(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	const n = 150_000
	dir := t.TempDir()
	vault, calls := filepath.Join(dir, "vault"), randomCalls(rand.New(rand.NewPCG(1, 0)), n)
	created := must(pipeline.Init(pipeline.InitOptions{Vault: vault, CheckpointOnly: true}))
	must(pipeline.Backfill(context.Background(), pipeline.Options{Vault: vault, Inputs: writeLog(dir, calls)}))
	for i := range calls {
		calls[i].args = "changed"
	}
	summary := must(reconcile.Run(context.Background(),
		reconcile.Options{Vault: vault, Inputs: writeLog(dir, calls), Trust: reconcile.Trust{Registry: created.Registry}},
		func(f reconcile.Finding) error {
			if len(f.Changes) != 2 || f.Changes[0].Field != "argsHash" {
				return fmt.Errorf("paired wrongly: %+v", f)
			}
			return nil
		}))
	if summary.Totals != (reconcile.Totals{Modified: n}) {
		t.Errorf("totals: %+v", summary.Totals)
	}
}
