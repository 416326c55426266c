package pipeline_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"trailctl/internal/registry/registrytest"
	"trailctl/pipeline"
	"trailctl/reconcile"
	"trailctl/register"
)

var seeds = flag.Uint64("seeds", 24, "how many random histories to follow")

// A followed is a site with one log that is being followed.
type followed struct {
	*site
	log, pattern string
	follower     *pipeline.Follower
	said         []string
}

func newFollowed(t *testing.T) *followed {
	f := &followed{site: newSite(t)}
	f.log = filepath.Join(f.dir, "calls.log")
	f.pattern = f.log
	f.check(f.init())
	t.Cleanup(f.stop)
	return f
}

func (f *followed) followOptions() pipeline.FollowOptions {
	return pipeline.FollowOptions{
		Vault: f.vault, CheckpointOnly: true, Upload: register.Options{APIKey: registrytest.APIKey, Rate: 5000},
		Paths: []string{f.pattern}, Every: time.Nanosecond, Say: func(sentence string) { f.said = append(f.said, sentence) },
	}
}

// stop is as sudden as a kill.
func (f *followed) stop() {
	if f.follower != nil {
		f.follower.Close()
		f.follower = nil
	}
}

func (f *followed) tick() {
	f.Helper()
	var err error
	if f.follower == nil {
		f.follower, err = pipeline.NewFollower(context.Background(), f.followOptions())
		f.check(err)
	}
	f.check(f.follower.Tick(context.Background()))
}

func (f *followed) append(name, text string) {
	file, err := os.OpenFile(name, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	f.check(err)
	_, err = file.WriteString(text)
	f.check(err)
	f.check(file.Close())
}

func (f *followed) content(name string) string {
	text, err := os.ReadFile(name)
	f.check(err)
	return string(text)
}

func (f *followed) calls() int64 {
	state, err := pipeline.Status(pipeline.StatusOptions{Vault: f.vault})
	f.check(err)
	return state.Calls
}

// A logForm writes call i, in one line or several.
type logForm struct {
	header string
	call   func(i int) string
	timed  bool
}

var logForms = []logForm{
	{call: func(i int) string { return calls(i, i+1) }, timed: true},
	{call: func(i int) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"t"}}`+"\n"+`{"jsonrpc":"2.0","id":%[1]d,"result":{}}`+"\n", i)
	}},
	{header: "ts,server,tool,actor\r\n", timed: true, call: func(i int) string { return fmt.Sprintf("%d,s,\"t\n%d\",actor\r\n", 1787700000000+i*1000, i) }},
	{timed: true, call: func(i int) string {
		line, at := calls(i, i+1), time.UnixMilli(int64(1787700000000+i*1000)).UTC().Format(time.RFC3339Nano)
		return fmt.Sprintf("%s stdout P %s\n%[1]s stderr F warning %[4]d\n%[1]s stdout F %[3]s", at, line[:40], line[40:], i)
	}},
}

func TestFollowLosesAndDoublesNothing(t *testing.T) {
	for seed := range *seeds {
		if testing.Short() && seed >= 8 {
			break
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			followHistory(newFollowed(t), rand.New(rand.NewPCG(seed, 13)), logForms[seed%4], seed/4%3)
		})
	}
}

func followHistory(f *followed, random *rand.Rand, form logForm, naming uint64) {
	f.pattern = []string{f.log, f.dir, filepath.Join(f.dir, "*.log")}[naming]
	var whole strings.Builder
	var next, written, rotations int
	var uncompressed []string
	var steps []string
	f.append(f.log, form.header)
	f.tick()
	write := func() {
		for range 1 + random.IntN(3) {
			text := strings.Repeat(form.call(next), 1+random.IntN(2)) // two identical calls are two calls
			written += len(text) / len(form.call(next))
			cut := random.IntN(len(text))
			if f.append(f.log, text[:cut]); random.IntN(3) == 0 {
				f.tick()
				steps = append(steps, fmt.Sprint("cut@", cut))
			}
			f.append(f.log, text[cut:])
			whole.WriteString(text)
			next++
		}
	}
	for range 14 {
		step := []string{"write", "tick", "tick", "rename", "copytruncate", "compress", "kill"}[random.IntN(7)]
		switch steps = append(steps, step); step {
		case "write":
			write()
		case "tick":
			f.tick()
		case "kill":
			f.stop()
		case "compress":
			for _, name := range uncompressed {
				var packed bytes.Buffer
				w := gzip.NewWriter(&packed)
				_, err := w.Write([]byte(f.content(name)))
				f.check(cmp.Or(err, w.Close()))
				cut := random.IntN(packed.Len())
				if f.append(name+".gz", packed.String()[:cut]); random.IntN(2) == 0 {
					f.tick()
					steps = append(steps, fmt.Sprint("gzip@", cut))
				}
				f.append(name+".gz", packed.String()[cut:])
				f.check(os.Remove(name))
			}
			uncompressed = nil
		default:
			write()
			rotations++
			to := fmt.Sprintf("%s.%d", f.log, rotations)
			if uncompressed = append(uncompressed, to); step == "rename" {
				f.check(os.Rename(f.log, to))
			} else {
				if f.append(to, f.content(f.log)); random.IntN(2) == 0 {
					f.tick()
					steps = append(steps, "copied")
				}
				f.check(os.Truncate(f.log, 0))
			}
			f.append(f.log, form.header)
		}
	}
	write()
	f.tick()
	if got := f.calls(); got != int64(written) || len(f.said) > 0 {
		f.Fatalf("the trail has %d calls, want %d, after %v; it said %q", got, written, steps, f.said)
	}
	state, _ := pipeline.Status(pipeline.StatusOptions{Vault: f.vault})
	summary, err := reconcile.Run(context.Background(), reconcile.Options{
		Vault: f.vault, Inputs: f.inputs(form.header + whole.String()), Trust: reconcile.Trust{Registry: f.registry.URL, Rate: 5000, Trail: state.Trail},
	}, func(row reconcile.Finding) error {
		f.Logf("%s: line %d: %s", row.Verdict, row.Line, row.Note)
		return nil
	})
	if f.check(err); summary.Result != reconcile.Clean || summary.Totals.Intact != int64(written) {
		f.Fatalf("after %v: %+v, %q", steps, summary.Totals, summary.Reasons)
	}
}

func TestFollowReportsALogThatIsCutOrRewritten(t *testing.T) {
	changed := strings.Replace(calls(0, 10), "hunter-5", "HUNTER-5", 1)
	inPlace := func(f *followed, text string) { f.check(os.WriteFile(f.log, []byte(text), 0o600)) }
	replaced := func(f *followed, text string) {
		f.check(os.Remove(f.log))
		f.append(f.log, text)
	}
	for name, c := range map[string]struct {
		edit           func(*followed, string)
		text           string
		cuts, versions int64
	}{
		"emptied":                  {inPlace, "", 1, 0},
		"a line deleted":           {inPlace, calls(0, 4) + calls(5, 10), 1, 0},
		"a line changed":           {inPlace, changed, 1, 1},
		"replaced, a line changed": {replaced, changed, 1, 1},
		"written again the same":   {inPlace, calls(0, 10), 0, 0},
		"replaced by the same":     {replaced, calls(0, 10), 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFollowed(t)
			f.append(f.log, calls(0, 10))
			f.tick()
			c.edit(f, c.text)
			f.append(f.log, calls(10, 12))
			f.tick()
			f.append(f.log, calls(12, 13))
			f.tick()
			if h := f.follower.Health(); h.Cuts != c.cuts || h.SecondVersions != c.versions || f.calls() != 13 {
				t.Errorf("%d calls, %+v, %q", f.calls(), h, f.said)
			}
		})
	}
}

func TestFollowReadsAFileThatLeavesItsSight(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux is a file held open between polls")
	}
	f := newFollowed(t)
	f.append(f.log, calls(0, 2))
	f.tick()
	away := filepath.Join(t.TempDir(), "old")
	f.check(os.Rename(f.log, away))
	f.append(away, calls(2, 4))
	f.append(f.log, calls(4, 6))
	f.tick()
	f.append(f.log, calls(6, 8))
	f.check(os.Remove(f.log))
	f.tick()
	f.holdsExactly(calls(0, 8))
}

func TestFollowAndBackfillShareALog(t *testing.T) {
	for _, form := range logForms[:2] {
		f := newFollowed(t)
		backfill := func() {
			opts := f.options("")
			opts.Inputs[0].Name = f.log
			_, err := pipeline.Backfill(context.Background(), opts)
			f.check(err)
		}
		for i, step := range []func(){backfill, f.tick, f.tick, backfill, f.tick, f.stop, backfill, f.tick, f.tick} {
			f.append(f.log, form.call(i))
			step()
		}
		if f.calls() != 9 || len(f.said) > 0 {
			t.Errorf("%d calls of %s; it said %q", f.calls(), form.call(0), f.said)
		}
	}
}

func TestFollowStoresTwoRoutesOfOneLogOnce(t *testing.T) {
	f := newFollowed(t)
	f.pattern = f.dir
	for i := range 4 {
		f.append(f.log, calls(i, i+1))
		if i%2 == 0 {
			f.tick()
		}
		f.append(filepath.Join(f.dir, "shipped"), logForms[3].call(i))
		f.tick()
	}
	if f.calls() != 4 {
		t.Errorf("%d calls", f.calls())
	}
}

func TestOneBadLogStopsNoOther(t *testing.T) {
	f := newFollowed(t)
	f.pattern = f.dir
	bad := filepath.Join(f.dir, "bad.log")
	f.append(bad, `{"ts":"soon","server":"s","tool":"t"}`+"\n")
	f.append(f.log, calls(0, 3))
	f.tick()
	if h := f.follower.Health(); f.calls() != 3 || h.FailingLogs != 1 || h.IsDone() || len(f.said) != 1 || !strings.Contains(f.said[0], "bad.log: line 1") {
		t.Fatalf("%d calls, %+v, %q", f.calls(), h, f.said)
	}
	f.check(os.Remove(bad))
	f.tick()
	if h := f.follower.Health(); !h.IsDone() {
		t.Errorf("%+v", h)
	}
}

func TestALineThatAFollowHasNotReadYetIsNoInsertion(t *testing.T) {
	f := newFollowed(t)
	now := int(time.Now().Unix() - 1787700000)
	f.append(f.log, calls(0, 1)+calls(now-9, now-8)+calls(now-1, now))
	f.tick()
	if totals := f.reconcile(f.content(f.log) + calls(now-5, now-4)).Totals; totals.Uncovered != 1 || totals.Intact != 3 {
		t.Errorf("%+v", totals)
	}
}
