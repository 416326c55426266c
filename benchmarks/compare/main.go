// Compare times the trailctl binary against its peers, each in turn with the
// other, and prints the tables of docs/performance.md.
//
//	go run ./benchmarks/compare -plot docs/performance.svg
//
// Run it from the top of the project on an idle Linux machine that has
// taskset, GNU time, gzip, jq and npm. The defaults need 25 GB of disk.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"trailctl/benchmarks/workload"
)

// A bench is one run of the comparison.
type bench struct {
	calls, large, runs, rounds int
	seed                       uint64
	mix                        workload.Mix

	dir, binary, sdk string
	bars             []bar
}

var parts = []struct {
	name string
	run  func(*bench)
}{
	{"poseidon", (*bench).poseidon},
	{"backfill", (*bench).backfill},
	{"formats", (*bench).formats},
	{"checks", (*bench).checks},
	{"upkeep", (*bench).upkeep},
	{"register", (*bench).register},
	{"small", (*bench).small},
	{"large", (*bench).scale},
	{"follow", (*bench).follow},
	{"runs", (*bench).manyRuns},
}

func main() {
	log.SetFlags(0)
	b := &bench{}
	flag.IntVar(&b.calls, "calls", 1_000_000, "calls in the main workload")
	flag.IntVar(&b.large, "large", 10_000_000, "calls in the large vault")
	flag.IntVar(&b.runs, "runs", 1_000_000, "runs in the old vault")
	flag.IntVar(&b.rounds, "rounds", 3, "how often each side is timed; the median counts")
	flag.Uint64Var(&b.seed, "seed", 7919, "the workload's seed")
	mix := flag.String("mix", string(workload.Research), fmt.Sprint("one of ", workload.Mixes))
	only := flag.String("only", "", "some of poseidon,backfill,formats,checks,upkeep,register,small,large,follow,runs")
	plot := flag.String("plot", "", "write the speed-ups to this SVG `file`")
	hashOnly := flag.Bool("hash", false, "time the hash in this process, and print JSON")
	flag.Parse()
	if *hashOnly {
		printHashTimes()
		return
	}
	b.mix, b.dir = workload.Mix(*mix), must(os.MkdirTemp("", "trailctl-compare"))
	defer os.RemoveAll(b.dir)
	b.binary, b.sdk = b.path("trailctl"), must(filepath.Abs("internal/sdktest"))
	prepare(".", "go", "build", "-o", b.binary, "./cmd/trailctl")
	if _, err := os.Stat(filepath.Join(b.sdk, "node_modules")); err != nil {
		prepare(b.sdk, "npm", "ci")
	}
	for _, part := range parts {
		if *only == "" || slices.Contains(strings.Split(*only, ","), part.name) {
			part.run(b)
		}
	}
	if *plot != "" {
		check(os.WriteFile(*plot, drawBars(b.bars), 0o644))
	}
}

func prepare(dir string, command ...string) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	check(cmd.Run())
}

// check panics, and does not exit, so that the scratch folder is removed.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func heading(title string) {
	fmt.Printf("\n### %s\n\n| Work | trailctl | Against | Ratio | Target |\n|---|---|---|---|---|\n", title)
}

func row(work, ours, theirs string, ratio float64, target string) {
	shown := ""
	switch {
	case ratio >= 100:
		shown = fmt.Sprintf("%.0f", ratio)
	case ratio >= 10:
		shown = fmt.Sprintf("%.1f", ratio)
	case ratio > 0:
		shown = fmt.Sprintf("%.2f", ratio)
	}
	fmt.Printf("| %s | %s | %s | %s | %s |\n", work, ours, theirs, shown, target)
}
