package report

import (
	"cmp"
	"errors"
	"time"

	"trailctl/ingest"
	"trailctl/internal/output"
	"trailctl/reconcile"
)

// CallFormats lists the formats of a search. The first is the default.
var CallFormats = []output.Format{output.Table, output.CSV, output.JSONL, output.Parquet, output.Arrow}

// A CallWriter writes the rows of a search to several files, each in its own format.
type CallWriter struct {
	tables []*output.Writer[reconcile.Call]
}

// NewCallWriter starts a table in each of files. The terminal format has fewer columns, and has the events only if withEvents is set.
func NewCallWriter(files []*output.File, withEvents bool) (*CallWriter, error) {
	w := new(CallWriter)
	for _, f := range files {
		columns := callColumns(f.Format != output.Table, withEvents)
		table, err := output.NewWriter(columns, f)
		if err != nil {
			return nil, err
		}
		w.tables = append(w.tables, table)
	}
	return w, nil
}

// Write adds one row. It returns output.ErrAbandoned once nobody reads any of the files.
func (w *CallWriter) Write(c *reconcile.Call) error {
	result := output.ErrAbandoned
	for _, table := range w.tables {
		if err := table.Write(c); err == nil {
			result = nil
		} else if !errors.Is(err, output.ErrAbandoned) {
			return err
		}
	}
	return result
}

// Close ends the table in every file.
func (w *CallWriter) Close() (err error) {
	for _, table := range w.tables {
		err = cmp.Or(err, table.Close())
	}
	return err
}

func callColumns(all, withEvents bool) []output.Column[reconcile.Call] {
	columns := []output.Column[reconcile.Call]{
		output.Time("ts", func(c *reconcile.Call) ingest.Time { return c.Record.Time }),
		output.Text("host", func(c *reconcile.Call) string { return c.Host }),
		output.Text("server", func(c *reconcile.Call) string { return c.Record.Server }),
		output.Text("tool", func(c *reconcile.Call) string { return c.Record.Tool }),
		output.Text("actor", func(c *reconcile.Call) string { return c.Record.Actor }),
		output.Text("outcome", func(c *reconcile.Call) string { return string(c.Record.Outcome) }),
		output.Text("kind", kindOfCall),
		output.Text("verdict", func(c *reconcile.Call) string { return string(c.Verdict) }),
	}
	if all || withEvents {
		columns = append(columns, output.Texts("events", func(c *reconcile.Call) []string { return c.Events }))
	}
	if !all {
		return columns
	}
	now := time.Now()
	return append(columns,
		output.Text("note", func(c *reconcile.Call) string { return c.Note }),
		output.Text("call_id", func(c *reconcile.Call) string { return c.CallID }),
		output.Integer("checkpoint", func(c *reconcile.Call) int64 { return int64(c.Checkpoint) }),
		output.Time("registered_at", func(c *reconcile.Call) ingest.Time { return c.RegisteredAt }),
		output.Text("source_file", func(c *reconcile.Call) string { return c.SourceFile }),
		output.Integer("line", func(c *reconcile.Call) int64 { return c.Line }),
		output.Hash("args_hash", func(c *reconcile.Call) string { return c.Record.ArgsHash }),
		output.Hash("event_hash", func(c *reconcile.Call) string { return c.Record.EventHash.String() }),
		output.Hash("result_hash", func(c *reconcile.Call) string { return c.Record.ResultHash.String() }),

		// Timesketch needs these three in every row.
		output.Text("message", func(c *reconcile.Call) string { return message(asFinding(c)) }),
		output.Time("datetime", func(c *reconcile.Call) ingest.Time { t, _ := timelinePlace(asFinding(c), now); return t }),
		output.Text("timestamp_desc", func(c *reconcile.Call) string { _, what := timelinePlace(asFinding(c), now); return what }),
	)
}

func kindOfCall(c *reconcile.Call) string {
	if c.SecondVersion {
		return "version"
	}
	return "call"
}

func asFinding(c *reconcile.Call) *finding {
	f := &finding{Verdict: c.Verdict, Kind: reconcile.AboutCall, Record: c.Record}
	if c.RegisteredAt.Valid {
		f.RegisteredAt = c.RegisteredAt.UTC()
	}
	return f
}
