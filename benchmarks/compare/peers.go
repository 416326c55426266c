package main

import (
	"crypto/rand"
	_ "embed"
	"encoding/json/v2"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	iden3 "github.com/iden3/go-iden3-crypto/poseidon"

	"trailctl/benchmarks/workload"
	"trailctl/commit/poseidon"
)

// targets are the ratios to the peers that each kernel should reach. The portable code has none.
var targets = map[string]struct{ hash, backfill string }{
	"avx512-ifma": {"≥ 26", "≥ 300"},
	"avx2":        {"≥ 4", "≥ 90"},
}

// hashTimes are the seconds for one hash, by width.
type hashTimes struct {
	Kernel       string
	Ours, Theirs [2]float64
}

func printHashTimes() {
	const ours, theirs, rounds = 16384, 1024, 15
	times := hashTimes{Kernel: poseidon.Kernel()}
	for i, batch := range []func(dst, inputs []poseidon.Element){poseidon.Batch2, poseidon.Batch3} {
		width := i + 2
		inputs, numbers := make([]poseidon.Element, ours*width), make([]*big.Int, ours*width)
		for j := range inputs {
			rand.Read(inputs[j][1:])
			numbers[j] = new(big.Int).SetBytes(inputs[j][:])
		}
		hashes, peerHashes := make([]poseidon.Element, ours), make([]*big.Int, theirs)
		medians := inTurn(rounds, func() cost {
			start := time.Now()
			batch(hashes, inputs)
			return cost{seconds: time.Since(start).Seconds() / ours}
		}, func() cost {
			start := time.Now()
			for j := range peerHashes {
				peerHashes[j] = must(iden3.Hash(numbers[j*width:][:width]))
			}
			return cost{seconds: time.Since(start).Seconds() / theirs}
		})
		for j, hash := range peerHashes {
			if hash.Cmp(new(big.Int).SetBytes(hashes[j][:])) != 0 {
				panic("the two hashes differ")
			}
		}
		times.Ours[i], times.Theirs[i] = medians[0].seconds, medians[1].seconds
	}
	check(json.MarshalWrite(os.Stdout, times))
}

func (b *bench) poseidon() {
	heading("Poseidon, one core")
	for _, mode := range []struct{ name, debug string }{
		{"", ""},
		{", without IFMA", "cpu.avx512ifma=off"},
	} {
		cmd := exec.Command("taskset", "-c", oneCore, must(os.Executable()), "-hash")
		cmd.Env, cmd.Stderr = append(os.Environ(), "GODEBUG="+mode.debug), os.Stderr
		var times hashTimes
		check(json.Unmarshal(must(cmd.Output()), &times))
		for i, ours := range times.Ours {
			work := fmt.Sprintf("Poseidon t=%d%s", i+3, mode.name)
			row(work, fmt.Sprintf("%.2f µs (%s)", ours*1e6, times.Kernel), fmt.Sprintf("iden3: %.1f µs", times.Theirs[i]*1e6), times.Theirs[i]/ours, targets[times.Kernel].hash)
			b.bars = append(b.bars, bar{work + ", against iden3", times.Theirs[i] / ours})
		}
	}
}

//go:embed sdk.mjs
var sdkScript string

// sdkCall times the SDK's commitDeep and encrypt on records, and returns the seconds for one.
func (b *bench) sdkCall(records string) cost {
	cmd := exec.Command("taskset", "-c", oneCore, "node", "--input-type=module", "--eval", sdkScript, b.path(records))
	cmd.Dir, cmd.Stderr = b.sdk, os.Stderr
	return cost{seconds: must(strconv.ParseFloat(strings.TrimSpace(string(must(cmd.Output()))), 64))}
}

func (b *bench) backfill() {
	heading(fmt.Sprintf("Backfill of %d calls, with --checkpoint-only", b.calls))
	log, fewer := b.log(workload.Options{Calls: b.calls}), b.calls/10
	b.trailctl(oneCore, 0, "ingest", b.log(workload.Options{Calls: 600}), "--force", "--out", "records.jsonl")
	m := inTurn(b.rounds,
		func() cost { return b.sdkCall("records.jsonl") },
		func() cost {
			return b.fresh(oneCore, "vault", b.log(workload.Options{Calls: fewer}), "--calls-per-key", "1")
		},
		func() cost { return b.fresh(oneCore, "vault", log) },
		func() cost { return b.fresh(twoCores, "vault", log) },
		func() cost { return b.trailctl(twoCores, 0, "ingest", log, "--force", "--out", "calls.parquet") },
		func() cost { return b.trailctl(oneCore, 0, "ingest", log, "--force", "--out", "calls.parquet") },
		func() cost { return b.time(job{cores: twoCores, args: []string{"jq", "-c", ".", log}}) })
	sdk, keyed, one, two, ingest, ingestOne, jq := m[0], m[1], m[2], m[3], m[4], m[5], m[6]
	peer := fmt.Sprintf("the SDK: %.2f ms a call", sdk.seconds*1000)
	speedUp, keyedUp := sdk.seconds*float64(b.calls)/one.seconds, sdk.seconds*float64(fewer)/keyed.seconds
	row("One core", one.perCall(b.calls), peer, speedUp, targets[poseidon.Kernel()].backfill)
	row("One core, `--calls-per-key 1`, a tenth of the calls", keyed.perCall(fewer), peer, keyedUp, "≥ 50")
	row("Two cores", two.perCall(b.calls), "one core", one.seconds/two.seconds, "≥ 1.8")
	row("`ingest` to Parquet, two cores", ingest.perCall(b.calls), "`jq -c .`: "+jq.perCall(b.calls), jq.seconds/ingest.seconds, "≥ 5")
	row("The same, one core", ingestOne.perCall(b.calls), "the same", jq.seconds/ingestOne.seconds, "")
	row("Size of the vault", fmt.Sprintf("%d bytes a call", b.size("vault")/b.calls), fmt.Sprintf("the log: %d", b.size(log)/b.calls), 0, "≤ 750")
	b.bars = append(b.bars, bar{"Backfill, against Lemma's SDK", speedUp}, bar{"Backfill with a key per call, against the SDK", keyedUp},
		bar{"Ingest to Parquet, against jq", jq.seconds / ingest.seconds})
	b.remove("calls.parquet")
}

func (b *bench) size(name string) (bytes int) {
	check(filepath.Walk(b.path(name), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			bytes += int(info.Size())
		}
		return err
	}))
	return bytes
}
