// Package metrics serves a follow's health over HTTP.
package metrics

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"trailctl/pipeline"
)

// Serve answers /metrics and /healthz until the listener is closed.
func Serve(listener net.Listener, health func() pipeline.Health) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		prometheus.CollectorFunc(func(to chan<- prometheus.Metric) { collect(health(), to) }),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if stalled := health().Stalled; len(stalled) > 0 {
			http.Error(w, "stalled: "+strings.Join(stalled, ", "), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second}
	_ = server.Serve(listener) // it says only that the listener was closed
}

var lastCall = prometheus.NewDesc("trailctl_server_last_call_timestamp_seconds", "The time of a server's last call in the trail.", []string{"server"}, nil)

func collect(h pipeline.Health, to chan<- prometheus.Metric) {
	add := func(kind prometheus.ValueType, name, help string, value float64) {
		to <- prometheus.MustNewConstMetric(prometheus.NewDesc("trailctl_"+name, help, nil, nil), kind, value)
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	add(gauge, "oldest_unprotected_event_age_seconds", "How long the oldest event that no registered checkpoint has was seen ago.", h.Unprotected.Seconds())
	add(gauge, "registry_pending_checkpoints", "Checkpoints that are stored and not registered.", float64(h.PendingCheckpoints))
	add(gauge, "registry_pending_calls", "Calls whose own documents are not registered.", float64(h.PendingCalls))
	add(gauge, "registry_rejected_calls", "Calls whose own documents the registry refused.", float64(h.Rejected))
	add(gauge, "replica_pending_runs", "Runs that are stored and not replicated.", float64(h.PendingReplica))
	add(gauge, "checkpoint", "The number of the last run.", float64(h.Checkpoint))
	add(gauge, "logs", "Files that are followed.", float64(h.Logs))
	add(gauge, "logs_failing", "Files that cannot be read.", float64(h.FailingLogs))
	add(counter, "calls_total", "Calls stored.", float64(h.Added))
	add(counter, "other_events_total", "Other events stored.", float64(h.Others))
	add(counter, "second_versions_total", "Registered calls that a log had with other content.", float64(h.SecondVersions))
	add(counter, "logs_cut_total", "Logs that were cut or rewritten, with no copy beside them.", float64(h.Cuts))
	add(counter, "incomplete_total", "Gaps in a recorder's lines, and inputs that were not whole.", float64(h.Doubts))
	for _, server := range h.Servers {
		if !server.Last.IsZero() {
			const longest = 200
			name := strings.ToValidUTF8(server.Name[:min(len(server.Name), longest)], "\uFFFD")
			to <- prometheus.MustNewConstMetric(lastCall, gauge, float64(server.Last.UnixMilli())/1000, name)
		}
	}
}
