package workload_test

import (
	"encoding/csv"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"trailctl/benchmarks/workload"
)

func lines(t *testing.T, o workload.Options) []string {
	t.Helper()
	var log strings.Builder
	if err := workload.Write(&log, o); err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(log.String(), "\n"), "\n")
}

func get(line, path string) string { return gjson.Get(line, path).String() }

func TestEveryFormHoldsTheSameCalls(t *testing.T) {
	const calls = 500
	for _, mix := range workload.Mixes {
		in := func(form workload.Form) []string {
			return lines(t, workload.Options{Seed: 7, Calls: calls, Mix: mix, Form: form})
		}
		export, pairs := in(workload.SplunkJSON), in(workload.JSONRPC)
		table, err := csv.NewReader(strings.NewReader(strings.Join(in(workload.SplunkCSV), "\n"))).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		for i, event := range in(workload.JSONL) {
			row := calls - 1 - i
			response, request := get(pairs[2*row], "result._raw"), get(pairs[2*row+1], "result._raw")
			for _, text := range []string{event, export[row], pairs[2*row], request, response} {
				if !jsontext.Value(text).IsValid() {
					t.Fatalf("%s: invalid JSON: %s", mix, text)
				}
			}
			got := []string{get(export[row], "result._raw"), table[row+1][5], get(request, "params.arguments"), get(request, "params.name"),
				get(response, "id"), get(response, "result.content.0.text") + get(response, "error.message")}
			want := []string{event, event, get(event, "args"), get(event, "tool"), get(request, "id"), get(event, "result")}
			if !slices.Equal(got, want) {
				t.Fatalf("%s, call %d:\n got %q\nwant %q", mix, i, got, want)
			}
		}
	}
}

func TestOptions(t *testing.T) {
	base := lines(t, workload.Options{Calls: 100})
	if !slices.IsSorted(base) {
		t.Error("the calls are not in order of time")
	}
	if !slices.Equal(lines(t, workload.Options{First: 40, Calls: 60}), base[40:]) {
		t.Error("overlapping logs differ")
	}
	reseeded, altered := lines(t, workload.Options{Seed: 1, Calls: 100}), lines(t, workload.Options{Calls: 100, Altered: true})
	for i, event := range base {
		if get(reseeded[i], "id") == get(event, "id") {
			t.Errorf("call %d does not depend on the seed", i)
		}
		if altered[i] == event || strings.Replace(altered[i], get(altered[i], "args"), get(event, "args"), 1) != event {
			t.Errorf("%s\nwas altered to\n%s", event, altered[i])
		}
	}
	for _, bad := range []workload.Options{{Form: "xml"}, {Mix: "none"}, {Spacing: -1}} {
		if workload.Write(io.Discard, bad) == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}

func TestEventsAreRealistic(t *testing.T) {
	compressor, _ := zstd.NewWriter(nil)
	for _, mix := range workload.Mixes {
		events := lines(t, workload.Options{Seed: 3, Calls: 30_000, Mix: mix})
		longest, actors := 0, map[string]bool{}
		for _, event := range events {
			longest, actors[get(event, "actor")] = max(longest, len(event)), true
		}
		all := []byte(strings.Join(events, ""))
		mean, ratio := len(all)/len(events), float64(len(all))/float64(len(compressor.EncodeAll(all, nil)))
		t.Logf("%s: mean %d, longest %d, %d actors, compresses %.1f times", mix, mean, longest, len(actors), ratio)
		if mean < 370 || mean > 430 || longest < 10_000 || longest > 101_000 || len(actors) < 100 || ratio > 5 {
			t.Fail()
		}
	}
}

func BenchmarkWrite(b *testing.B) {
	for _, form := range workload.Forms {
		b.Run(string(form), func(b *testing.B) {
			if err := workload.Write(io.Discard, workload.Options{Calls: b.N, Form: form}); err != nil {
				b.Fatal(err)
			}
		})
	}
}

func ExampleWrite() {
	var log strings.Builder
	if err := workload.Write(&log, workload.Options{Calls: 3, Form: workload.JSONRPC}); err != nil {
		fmt.Println(err)
	}
	fmt.Println(strings.Count(log.String(), "\n"), "events")
	// Output: 6 events
}
