package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"trailctl/benchmarks/workload"
)

// A cost is what one run of a program took.
type cost struct{ seconds, mebibytes float64 }

func (c cost) perCall(calls int) string {
	return fmt.Sprintf("%.1f µs a call", c.seconds*1e6/float64(calls))
}

func (c cost) String() string {
	if c.seconds < 0.1 {
		return fmt.Sprintf("%.1f ms, %.0f MiB", c.seconds*1000, c.mebibytes)
	}
	return fmt.Sprintf("%.2f s, %.0f MiB", c.seconds, c.mebibytes)
}

// A job is a command to time.
type job struct {
	cores string // as taskset takes them
	exit  int
	stdin string
	args  []string
}

const oneCore, twoCores = "0", "0,1"

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

func (b *bench) time(j job) cost {
	// GNU time is small, and a child's peak memory starts from its parent's.
	cmd := exec.Command("taskset", slices.Concat([]string{"-c", j.cores, "time", "-q", "-f", "%M", "-o", b.path("peak")}, j.args)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr, cmd.Env = b.dir, &stderr, append(os.Environ(), "LEMMA_API_KEY="+apiKey, "SPLUNK_TOKEN="+apiKey)
	if j.stdin != "" {
		file := must(os.Open(b.path(j.stdin)))
		defer file.Close()
		cmd.Stdin = file
	}
	prepare(".", "sync") // or this run would wait for the last one's writes
	start := time.Now()
	err := cmd.Run()
	seconds := time.Since(start).Seconds()
	if cmd.ProcessState.ExitCode() != j.exit {
		panic(fmt.Sprintf("%v: want exit %d, got %v\n%s", j.args, j.exit, err, &stderr))
	}
	return cost{seconds, must(strconv.ParseFloat(strings.TrimSpace(string(must(os.ReadFile(b.path("peak"))))), 64)) / 1024}
}

func (b *bench) trailctl(cores string, exit int, args ...string) cost {
	return b.time(job{cores: cores, exit: exit, args: append([]string{b.binary}, args...)})
}

// inTurn runs each measurement once a round, so that a drifting machine slows them alike, and returns the medians.
func inTurn(rounds int, measurements ...func() cost) (medians []cost) {
	seconds, memory := make([][]float64, len(measurements)), make([][]float64, len(measurements))
	for range rounds {
		for i, measure := range measurements {
			c := measure()
			seconds[i], memory[i] = append(seconds[i], c.seconds), append(memory[i], c.mebibytes)
		}
	}
	for i := range measurements {
		medians = append(medians, cost{median(seconds[i]), median(memory[i])})
	}
	return medians
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// log writes a workload, unless it is there, and returns its name.
func (b *bench) log(o workload.Options) string {
	o.Seed, o.Mix = b.seed, b.mix
	name := fmt.Sprintf("log-%d-%d-%s-%t-%d", o.First, o.Calls, o.Form, o.Altered, o.Spacing)
	if _, err := os.Stat(b.path(name)); err != nil {
		file := must(os.Create(b.path(name)))
		check(workload.Write(file, o))
		check(file.Close())
	}
	return name
}

// fresh backfills a log into a new vault of that name.
func (b *bench) fresh(cores, vault, log string, flags ...string) cost {
	b.remove(vault, vault+".registry")
	return b.trailctl(cores, 0, slices.Concat([]string{"backfill", "--init", "--checkpoint-only"}, at(vault), flags, []string{log})...)
}

func at(vault string) []string { return []string{"--vault", vault, "--registry", vault + ".registry"} }

func (b *bench) reconcile(cores string, exit int, vault string, args ...string) cost {
	return b.trailctl(cores, exit, slices.Concat([]string{"reconcile"}, at(vault), args)...)
}

func (b *bench) remove(names ...string) {
	for _, name := range names {
		check(os.RemoveAll(b.path(name)))
	}
}
