package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"trailctl/benchmarks/workload"
)

// A follower is a running backfill --follow.
type follower struct {
	cmd *exec.Cmd
	url string
	log *os.File
}

func (b *bench) startFollow(flags ...string) *follower {
	b.remove("followed", "followed.registry", "growing")
	messages := must(os.Create(b.path("messages")))
	defer messages.Close()
	f := &follower{log: must(os.Create(b.path("growing")))}
	f.cmd = exec.Command(b.binary, slices.Concat([]string{"backfill", "--init", "--checkpoint-only", "--follow", "--listen", "0", "growing"}, at("followed"), flags)...)
	f.cmd.Dir, f.cmd.Stderr = b.dir, messages
	for check(f.cmd.Start()); f.url == ""; time.Sleep(50 * time.Millisecond) {
		f.url = strings.TrimSpace(regexp.MustCompile(`http://\S+\n`).FindString(string(must(os.ReadFile(b.path("messages"))))))
	}
	return f
}

func (f *follower) stop() {
	check(f.cmd.Process.Signal(syscall.SIGTERM))
	check(f.cmd.Wait())
	check(f.log.Close())
}

// metrics returns the value of each series.
func (f *follower) metrics() map[string]float64 {
	reply, err := http.Get(f.url + "/metrics")
	check(err)
	defer reply.Body.Close()
	values := map[string]float64{}
	for line := range strings.Lines(string(must(io.ReadAll(reply.Body)))) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); name != "#" {
			values[name], _ = strconv.ParseFloat(value, 64)
		}
	}
	return values
}

// await waits until so many calls are registered.
func (f *follower) await(calls int) map[string]float64 {
	for ; ; time.Sleep(20 * time.Millisecond) {
		if m := f.metrics(); m["trailctl_calls_total"] >= float64(calls) && m["trailctl_registry_pending_checkpoints"] == 0 {
			return m
		}
	}
}

func (b *bench) follow() {
	heading("Following, two cores, with --every 1s")
	const cpu, memory = "process_cpu_seconds_total", "process_resident_memory_bytes"
	f := b.startFollow("--every", "1s")
	var slowest time.Duration
	for i := range 10 {
		time.Sleep(time.Duration(i) * 37 * time.Millisecond)
		check(workload.Write(f.log, workload.Options{Seed: b.seed, Mix: b.mix, First: i, Calls: 1}))
		written := time.Now()
		f.await(i + 1)
		slowest = max(slowest, time.Since(written))
	}
	row("From a line to its registration, the slowest of ten", fmt.Sprintf("%.2f s", slowest.Seconds()), "the interval", slowest.Seconds(), "≤ 2")
	const idle = 20 * time.Second
	before := f.metrics()[cpu]
	time.Sleep(idle)
	row("Idle", fmt.Sprintf("%.2f%% of a core", 100*(f.metrics()[cpu]-before)/idle.Seconds()), "", 0, "< 1%")
	f.stop()

	// The log grows at the target's rate. The follow keeps up if it ends as the writer does.
	const rate, steps = 50_000, 10
	log := b.log(workload.Options{Calls: b.calls})
	whole := b.fresh(twoCores, "vault", log)
	lines := slices.Collect(bytes.Lines(must(os.ReadFile(b.path(log)))))
	f = b.startFollow("--every", "1s")
	start, ticks := time.Now(), time.Tick(time.Second/steps)
	var resident []float64
	for chunk := range slices.Chunk(lines, rate/steps) {
		must(f.log.Write(bytes.Join(chunk, nil)))
		resident = append(resident, f.metrics()[memory]/(1<<20))
		<-ticks
	}
	written := time.Since(start)
	f.await(b.calls)
	took := time.Since(start)
	f.stop()
	row(fmt.Sprintf("%d calls, written at %d a second", b.calls, rate),
		fmt.Sprintf("%.0f calls a second; done %.1f s after the writer", float64(b.calls)/took.Seconds(), (took-written).Seconds()),
		fmt.Sprintf("one backfill: %.0f calls a second", float64(b.calls)/whole.seconds), whole.seconds/took.Seconds(), "keeps up")
	first, second := slices.Max(resident[:len(resident)/2]), slices.Max(resident[len(resident)/2:])
	row("Its memory in the second half", fmt.Sprintf("%.0f MiB", second), fmt.Sprintf("the first half: %.0f MiB", first), second/first, "flat")
}
