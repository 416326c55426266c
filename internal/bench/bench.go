// Package bench measures the hash and each stage of the pipeline on this machine.
package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"trailctl/benchmarks/workload"
	"trailctl/commit/poseidon"
	"trailctl/ingest"
	"trailctl/internal/trail"
	"trailctl/pipeline"
	"trailctl/reconcile"
	"trailctl/seal"
)

// A Report is what Measure found.
type Report struct {
	Kernel  string  `json:"kernel"`
	Cores   int     `json:"cores"`
	T3      float64 `json:"t3_ns"` // for one hash, on one core
	T4      float64 `json:"t4_ns"`
	Threads []Rates `json:"hashes_per_second"`
	Stages  []Stage `json:"stages"`

	BackfillMillion  float64 `json:"backfill_million_seconds"`
	ReconcileMillion float64 `json:"reconcile_million_seconds"`
}

// Rates are hashes a second, on some number of threads.
type Rates struct {
	Threads int     `json:"threads"`
	T3      float64 `json:"t3"`
	T4      float64 `json:"t4"`
}

// A Stage is the rate of one part of the work, on every core.
type Stage struct {
	Name string  `json:"name"`
	Rate float64 `json:"calls_per_second"`
}

// measuringTime is how long each repeated measurement takes.
const measuringTime = 300 * time.Millisecond

// Measure takes about the same few seconds on any machine.
func Measure(ctx context.Context) (Report, error) {
	r := Report{Kernel: poseidon.Kernel(), Cores: runtime.GOMAXPROCS(0)}
	for _, threads := range threadCounts(r.Cores) {
		t3, err3 := perSecond(ctx, threads, hashing(poseidon.Batch2, 2))
		t4, err4 := perSecond(ctx, threads, hashing(poseidon.Batch3, 3))
		if err := errors.Join(err3, err4); err != nil {
			return r, err
		}
		r.Threads = append(r.Threads, Rates{threads, t3, t4})
	}
	r.T3, r.T4 = 1e9/r.Threads[0].T3, 1e9/r.Threads[0].T4
	if err := r.measureStages(ctx); err != nil {
		return r, err
	}
	return r, r.measureJobs(ctx)
}

func threadCounts(cores int) (counts []int) {
	for n := 1; n < cores; n *= max(2, cores/8) {
		counts = append(counts, n)
	}
	return append(counts, cores)
}

// A task does some work, and says how many items that was. It is called on several threads.
type task func() (int, error)

func perSecond(ctx context.Context, threads int, do task) (float64, error) {
	if _, err := do(); err != nil { // tables and buffers are made on first use
		return 0, err
	}
	var done atomic.Int64
	var group errgroup.Group
	start := time.Now()
	for range threads {
		group.Go(func() error {
			for ctx.Err() == nil && time.Since(start) < measuringTime {
				n, err := do()
				if err != nil {
					return err
				}
				done.Add(int64(n))
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	return float64(done.Load()) / time.Since(start).Seconds(), err
}

func hashing(batch func(dst, inputs []poseidon.Element), width int) task {
	const hashes = 1024
	inputs := make([]poseidon.Element, hashes*width)
	for i := range inputs {
		rand.Read(inputs[i][:])
	}
	return func() (int, error) {
		batch(make([]poseidon.Element, hashes), inputs)
		return hashes, nil
	}
}

func (r *Report) measureStages(ctx context.Context) error {
	const calls = 16 * trail.BlockEntries
	var log bytes.Buffer
	if err := workload.Write(&log, workload.Options{Seed: 1, Calls: calls}); err != nil {
		return err
	}
	var block []trail.Entry
	var events []byte
	read := func() (int, error) {
		_, err := ingest.Read(ctx, ingest.Input{Name: "workload", Reader: bytes.NewReader(log.Bytes())}, ingest.Options{}, func(b ingest.Batch) error {
			for i := 0; i < len(b.Calls) && len(block) < trail.BlockEntries; i++ {
				block, events = append(block, trail.Entry{Entry: b.Calls[i]}), trail.EventsOf(&b.Calls[i]).Append(events)
			}
			return nil
		})
		return calls, err
	}
	commit := func() (int, error) {
		roots, _, err := trail.Roots(block)
		return len(roots), err
	}
	holder, err := seal.GenerateKey()
	if err != nil {
		return err
	}
	for _, stage := range []struct {
		name    string
		threads int
		do      task
	}{
		{"ingest", 1, read}, // it spreads over the cores by itself
		{"commit", r.Cores, commit},
		{"seal", r.Cores, func() (int, error) { return len(block), sealBlock(holder.Public(), block, events) }},
	} {
		rate, err := perSecond(ctx, stage.threads, stage.do)
		if err != nil {
			return err
		}
		r.Stages = append(r.Stages, Stage{stage.name, rate})
	}
	return nil
}

func sealBlock(holder seal.PublicKey, block []trail.Entry, events []byte) error {
	sealer, err := seal.NewSealer(holder)
	if err != nil {
		return err
	}
	var record, sealed []byte
	for i := range block {
		record = block[i].Record.AppendJSON(record[:0])
		sealed = sealer.Seal(sealed[:0], record)
		seal.HashDocument(sealed)
		block[i].ComputeLeaf(trail.Format)
	}
	packed, err := trail.Compress(nil, events)
	sealer.Seal(nil, packed)
	return err
}

// measureJobs backfills and reconciles real files, in a temporary folder.
func (r *Report) measureJobs(ctx context.Context) error {
	var secondsPerCall float64
	for _, stage := range r.Stages {
		secondsPerCall += 1 / stage.Rate
	}
	calls := min(200_000, max(2*trail.BlockEntries, int(1.5/secondsPerCall)))
	dir, err := os.MkdirTemp("", "trailctl-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	log, vault := []ingest.Input{{Name: filepath.Join(dir, "log")}}, filepath.Join(dir, "vault")
	var text bytes.Buffer
	if err := errors.Join(workload.Write(&text, workload.Options{Seed: 2, Calls: calls}), os.WriteFile(log[0].Name, text.Bytes(), 0o600)); err != nil {
		return err
	}
	created, err := pipeline.Init(pipeline.InitOptions{Vault: vault, CheckpointOnly: true})
	if err != nil {
		return err
	}
	start := time.Now()
	if _, err := pipeline.Backfill(ctx, pipeline.Options{Vault: vault, Inputs: log}); err != nil {
		return err
	}
	backfill := float64(calls) / time.Since(start).Seconds()
	start = time.Now()
	summary, err := reconcile.Run(ctx, reconcile.Options{Vault: vault, Inputs: log, Trust: reconcile.Trust{Registry: created.Registry}}, nil)
	if err != nil {
		return err
	}
	if summary.Totals.Intact != int64(calls) {
		return fmt.Errorf("only %d of the benchmark's %d calls came back intact", summary.Totals.Intact, calls)
	}
	check := float64(calls) / time.Since(start).Seconds()
	r.Stages = append(r.Stages, Stage{"backfill", backfill}, Stage{"reconcile", check})
	r.BackfillMillion, r.ReconcileMillion = 1e6/backfill, 1e6/check
	return nil
}
