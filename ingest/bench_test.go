package ingest_test

import (
	"io"
	"strings"
	"testing"

	"trailctl/benchmarks/workload"
	"trailctl/ingest"
)

// Run it with -cpu 1 to see the CPU time that a call takes.
func BenchmarkRead(b *testing.B) {
	const calls = 50_000
	logs := map[string]string{}
	for _, form := range workload.Forms {
		var log strings.Builder
		same(b, workload.Write(&log, workload.Options{Seed: 1, Calls: calls, Form: form}), nil)
		logs[string(form)] = log.String()
	}
	logs["gzip"], logs["to-parquet"] = gzipped(logs["jsonl"]), logs["jsonl"]
	logs["parquet"] = saved(b, ingest.Options{}, read(b, logs["jsonl"]))
	for _, name := range []string{"jsonl", "splunk-json", "splunk-csv", "jsonrpc", "gzip", "parquet", "to-parquet"} {
		log := logs[name]
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				emit := func(ingest.Batch) error { return nil }
				if name == "to-parquet" {
					w := ingest.NewParquetWriter(io.Discard, ingest.Options{})
					emit = func(batch ingest.Batch) error { return w.Write(name, batch) }
				}
				if source, err := ingest.Read(b.Context(), input(log), ingest.Options{}, emit); err != nil || source.Calls != calls {
					b.Fatal(source, err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/calls, "ns/call")
		})
	}
}
