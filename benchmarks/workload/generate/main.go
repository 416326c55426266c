// Generate writes a made-up log to standard output:
//
//	go run ./benchmarks/workload/generate -calls 1000000 -form splunk-json > calls.json
package main

import (
	"flag"
	"fmt"
	"os"
	"time"

	"trailctl/benchmarks/workload"
)

func main() {
	var o workload.Options
	flag.Uint64Var(&o.Seed, "seed", 1, "the same seed gives the same calls")
	flag.IntVar(&o.Calls, "calls", 1000, "how many calls to write")
	flag.IntVar(&o.First, "first", 0, "the number of the first call, to continue or overlap another log")
	flag.StringVar((*string)(&o.Form), "form", "", fmt.Sprint("one of ", workload.Forms, "; the first is the default"))
	flag.StringVar((*string)(&o.Mix), "mix", "", fmt.Sprint("one of ", workload.Mixes, "; the first is the default"))
	flag.TextVar(&o.Start, "start", time.Time{}, "the RFC 3339 `time` of call 0; zero stands for 2026-08-26T00:00:00Z")
	flag.DurationVar(&o.Spacing, "spacing", 0, "the mean time between calls (default 50ms)")
	flag.BoolVar(&o.Altered, "altered", false, "give every call other arguments")
	flag.Parse()
	if err := workload.Write(os.Stdout, o); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(2)
	}
}
