package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"trailctl/benchmarks/workload"
)

// upkeep times replicas, proofs and orders, on a large vault and on a small one.
func (b *bench) upkeep() {
	for _, calls := range []int{b.calls, 100} {
		heading(fmt.Sprintf("Replicas, proofs and orders on %d calls, two cores", calls))
		b.timeSteps(b.upkeepSteps(calls))
	}
	b.remove("replica", "restored", "proof.jsonl", "findings.jsonl")
}

func (b *bench) upkeepSteps(calls int) []step {
	start := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	day := workload.Options{Calls: calls, Start: start, Spacing: 24 * time.Hour / time.Duration(calls)}
	log := b.log(day)
	day.Calls /= 2
	firstHalf := b.log(day)
	actor := b.firstActor(b.log(workload.Options{Calls: 1}))
	b.remove("next.key")
	nextHolder := strings.TrimSpace(string(must(exec.Command(b.binary, "keygen", "--out", b.path("next.key")).Output())))
	run := func(exit int, args ...string) func() cost {
		return func() cost { return b.trailctl(twoCores, exit, append(args, "--registry", "vault.registry")...) }
	}
	order := func(args ...string) func() cost {
		return run(0, append(args, "--vault", "vault", "--key", "vault.key", "--reason", "benchmark", "--yes")...)
	}
	period := []string{"--since", start.Add(time.Hour).Format(time.RFC3339), "--until", start.Add(23 * time.Hour).Format(time.RFC3339)}
	return []step{
		{"Backfill", "", func() cost { return b.fresh(twoCores, "vault", log) }},
		{"The same with a replica in a folder", "", func() cost {
			b.remove("replica", "restored")
			return b.fresh(twoCores, "vault", log, "--replica", "replica")
		}},
		{"`reconcile` of a clean log against the replica", "", run(0, "reconcile", "--vault", "replica", log)},
		{"`restore`", "", run(0, "restore", "--from", "replica", "--vault", "restored")},
		{"`search` for one actor", "", run(0, "search", "--vault", "vault", "--actor", actor, "--format", "jsonl")},
		{"`export --complete` for one actor", "", run(0, slices.Concat([]string{"export", "--vault", "vault", "--complete", "--actor", actor, "--force", "--out", "proof.jsonl"}, period)...)},
		{"`verify` of that proof", "", run(0, "verify", "proof.jsonl")},
		{"`reconcile` with half of the calls missing", "", run(1, "reconcile", "--vault", "vault", "--force", "--out", "findings.jsonl", firstHalf)},
		{"`explain` of those findings", "", order("explain", "findings.jsonl")},
		{"`reconcile` after that", "", run(0, "reconcile", "--vault", "vault", "--format", "jsonl", firstHalf)},
		{"`erase` of one actor, in the replica too", "", order("erase", "--actor", actor)},
		{"`prune` of all", "", func() cost {
			time.Sleep(2 * time.Second)
			return order("prune", "--keep", "1s")()
		}},
		{"`rekey`", "", order("rekey", "--holder", nextHolder)},
	}
}
