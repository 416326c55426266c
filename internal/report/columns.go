package report

import (
	"cmp"
	"time"

	"trailctl/ingest"
	"trailctl/internal/output"
	"trailctl/reconcile"
)

type finding = reconcile.Finding

// columns describes the evidence table of a check that ran at now.
func columns(now time.Time) []output.Column[finding] {
	return []output.Column[finding]{
		output.Text("verdict", func(f *finding) string { return string(f.Verdict) }),
		output.Time("ts", func(f *finding) ingest.Time { return f.Record.Time }),
		output.Text("server", func(f *finding) string { return f.Record.Server }),
		output.Text("tool", func(f *finding) string { return f.Record.Tool }),
		output.Text("actor", func(f *finding) string { return f.Record.Actor }),
		output.Text("outcome", func(f *finding) string { return string(f.Record.Outcome) }),
		output.Changes("changes", func(f *finding) []reconcile.Change { return f.Changes }),
		output.Hash("doc_hash", func(f *finding) string { return f.DocHash }),
		output.Hash("registered_root", func(f *finding) string { return f.RegisteredRoot }),
		output.Hash("recomputed_root", func(f *finding) string { return f.RecomputedRoot }),
		output.Time("registered_at", func(f *finding) ingest.Time { return nullable(f.RegisteredAt) }),
		output.Text("registry_status", func(f *finding) string { return f.RegistryStatus }),
		output.Integer("checkpoint", func(f *finding) int64 { return int64(f.Checkpoint) }),
		output.Text("source_file", func(f *finding) string { return f.SourceFile }),
		output.Integer("line", func(f *finding) int64 { return f.Line }),
		output.Text("note", func(f *finding) string { return f.Note }),
		output.Hash("args_hash", func(f *finding) string { return f.Record.ArgsHash }),
		output.Hash("event_hash", func(f *finding) string { return f.Record.EventHash.String() }),
		output.Hash("result_hash", func(f *finding) string { return f.Record.ResultHash.String() }),
		output.Texts("original", func(f *finding) []string { return f.Original }),

		// Timesketch needs these three in every row.
		output.Text("message", message),
		output.Time("datetime", func(f *finding) ingest.Time { t, _ := timelinePlace(f, now); return t }),
		output.Text("timestamp_desc", func(f *finding) string { _, what := timelinePlace(f, now); return what }),

		output.Text("kind", func(f *finding) string { return string(f.Kind) }),
		output.Text("host", func(f *finding) string { return f.Host }),
		output.Text("call_id", func(f *finding) string { return f.CallID }),
		output.Text("finding_id", func(f *finding) string { return f.ID }),
	}
}

func nullable(t time.Time) ingest.Time {
	return ingest.Time{Millis: t.UnixMilli(), Valid: !t.IsZero()}
}

// timelinePlace returns the best time that there is for f, and what it is the time of.
func timelinePlace(f *finding, now time.Time) (ingest.Time, string) {
	switch {
	case f.Record.Time.Valid && f.Kind == reconcile.AboutEvent:
		return f.Record.Time, "Other event"
	case f.Record.Time.Valid:
		return f.Record.Time, "Tool call"
	case !f.RegisteredAt.IsZero():
		return ingest.TimeOf(f.RegisteredAt), "Checkpoint registered"
	}
	return ingest.TimeOf(now), "Check run"
}

func message(f *finding) string {
	r := &f.Record
	switch f.Kind {
	case reconcile.AboutVault:
		return string(f.Verdict) + ": " + f.Note
	case reconcile.AboutEvent:
		return string(f.Verdict) + ": " + toolOf(f) + " on " + cmp.Or(r.Server, "an unknown server")
	}
	return string(f.Verdict) + ": " + cmp.Or(r.Actor, "an unknown actor") + " called " +
		cmp.Or(r.Tool, "an unknown tool") + " on " + cmp.Or(r.Server, "an unknown server")
}

// toolOf returns a call's tool, and for an other event what stands in its place.
func toolOf(f *finding) string {
	if f.Kind == reconcile.AboutEvent {
		return "(" + cmp.Or(f.Method, "other event") + ")"
	}
	return f.Record.Tool
}
