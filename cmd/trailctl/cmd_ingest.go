package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"trailctl/ingest"
	"trailctl/internal/output"
	"trailctl/internal/parallel"
	"trailctl/internal/splunk"
)

var ingestFormats = []output.Format{output.Table, output.CSV, output.JSONL, output.Parquet, output.Arrow}

func ingestCommand() *cli.Command {
	return &cli.Command{
		Name:      "ingest",
		Usage:     "show the records that logs give, and commit to nothing",
		ArgsUsage: "[FILE...]",
		Description: `The dry run: it reads logs as backfill and reconcile do, and writes a row for
each call. FILE can be a folder, or - for standard input. Formats are recognised
from their content. With --splunk it reads all time, unless the search has
earliest= or latest=.

Parquet output holds every event, with their arguments and results. It is
private to you, and is valid input to the other commands.

Example:
   trailctl ingest export.json --out calls.parquet

Exit codes:
   0  every input was read whole
   2  an input could not be read, or no tool call was recognised in any
   3  an input is incomplete, or has events and no recognised call`,
		Flags:  slices.Concat(outputFlags(ingestFormats), readingFlags(), splunkFlags()),
		Action: runIngest,
	}
}

func runIngest(c *cli.Context) error {
	if !c.Args().Present() && !c.IsSet("splunk") {
		return errors.New("name a log, a folder of logs, - for standard input, or --splunk; see trailctl ingest --help")
	}
	bar, p := &progress{}, &parser{Context: c}
	inputs, opts := p.logs(bar)
	search := p.splunk()
	if p.err != nil {
		return p.err
	}
	if search != nil {
		stream := search.Export(c.Context, splunk.Range{})
		defer stream.Close()
		stream.KeepPartial = true
		inputs = append(inputs, splunkInput(stream, bar))
	}
	var sources []ingest.Source
	var tally ingest.Tally
	err := writeOutputs(c, ingestFormats, func(outputs *output.Set) error {
		w, err := newCallWriter(outputs.Files, opts)
		if err != nil {
			return err
		}
		defer bar.clear()
		for _, in := range inputs {
			if w.terminal {
				in.Progress = nil
			}
			source, err := readAhead(c.Context, in, opts, func(b ingest.Batch) error {
				tally.Add(b.Calls)
				return w.write(in.Name, b)
			})
			if err != nil {
				sources = nil
				return err
			}
			if stream, pulled := in.Reader.(*splunk.Stream); pulled {
				stream.Account(&source)
			}
			sources = append(sources, source)
		}
		if err := ingest.CheckRecognised(sources); err != nil {
			bar.clear()
			sayIngested(sources, &tally)
			return exit(exitFailed)
		}
		return w.close(sources)
	})
	if err != nil || sources == nil {
		return err
	}
	sayIngested(sources, &tally)
	if slices.ContainsFunc(sources, func(s ingest.Source) bool { return !s.Whole() }) {
		return exit(exitPartial)
	}
	return nil
}

// readAhead is ingest.Read that goes on reading while a batch is written.
func readAhead(ctx context.Context, in ingest.Input, opts ingest.Options, write func(ingest.Batch) error) (source ingest.Source, err error) {
	read := func(ctx context.Context, submit func(ingest.Batch, int64) error) (err error) {
		source, err = ingest.Read(ctx, in, opts, func(b ingest.Batch) error { return submit(b, eventBytes(b)) })
		return err
	}
	nothing := func(context.Context, ingest.Batch) (struct{}, error) { return struct{}{}, nil }
	err = parallel.Map(ctx, read, nothing, func(b ingest.Batch, _ struct{}) error { return write(b) })
	return source, err
}

func eventBytes(b ingest.Batch) (size int64) {
	for _, entries := range [...][]ingest.Call{b.Calls, b.Others} {
		for i := range entries {
			size += int64(len(entries[i].Request.Raw) + len(entries[i].Response.Raw))
		}
	}
	return size
}

var recordColumns = []output.Column[ingest.Record]{
	output.Time("ts", func(r *ingest.Record) ingest.Time { return r.Time }),
	output.Text("server", func(r *ingest.Record) string { return r.Server }),
	output.Text("tool", func(r *ingest.Record) string { return r.Tool }),
	output.Text("actor", func(r *ingest.Record) string { return r.Actor }),
	output.Hash("argsHash", func(r *ingest.Record) string { return r.ArgsHash }),
	output.Text("outcome", func(r *ingest.Record) string { return string(r.Outcome) }),
	output.Hash("eventHash", func(r *ingest.Record) string { return r.EventHash.String() }),
	output.Hash("resultHash", func(r *ingest.Record) string { return r.ResultHash.String() }),
}

// A callWriter writes every entry to Parquet, and the calls' records to every other format.
type callWriter struct {
	parquet  []*ingest.ParquetWriter
	records  *output.Writer[ingest.Record]
	terminal bool // rows and a progress bar would mix
}

func newCallWriter(files []*output.File, opts ingest.Options) (w callWriter, err error) {
	var others []*output.File
	for _, file := range files {
		w.terminal = w.terminal || file.Terminal
		if file.Format == output.Parquet {
			w.parquet = append(w.parquet, ingest.NewParquetWriter(file, opts))
		} else {
			others = append(others, file)
		}
	}
	if len(others) > 0 {
		w.records, err = output.NewWriter(recordColumns, others...)
	}
	return w, err
}

func (w callWriter) write(input string, batch ingest.Batch) error {
	calls := batch.Calls
	for _, p := range w.parquet {
		if err := p.Write(input, batch); err != nil {
			return err
		}
	}
	for i := 0; i < len(calls) && w.records != nil; i++ {
		if err := w.stillWanted(w.records.Write(&calls[i].Record)); err != nil {
			return err
		}
	}
	return nil
}

func (w callWriter) close(sources []ingest.Source) error {
	for _, p := range w.parquet {
		if err := p.Close(sources); err != nil {
			return err
		}
	}
	if w.records == nil {
		return nil
	}
	return w.stillWanted(w.records.Close())
}

// stillWanted lets the Parquet files go on when a pipe's reader has gone.
func (w callWriter) stillWanted(err error) error {
	if errors.Is(err, output.ErrAbandoned) && len(w.parquet) > 0 {
		return nil
	}
	return err
}

func sayIngested(sources []ingest.Source, tally *ingest.Tally) {
	for _, s := range sources {
		format := s.Format
		if len(s.Shapes) > 0 {
			format += "; events: " + strings.Join(s.Shapes, ", ")
		}
		sayf("%s: %s", s.Name, format)
		sayf("  %s = %s%s%s + %s%s%s", countOf(s.Events, "event"), countOf(s.Calls, "call"),
			ifAny(s.Unreadable, " (%s unreadable)"), ifAny(s.Paired, " + %s paired with their request"), countOf(s.Others, "other event"),
			ifAny(s.Skipped, " + %s skipped"), ifAny(s.Previews, "; preview rows: %s"))
	}
	if len(sources) > 1 {
		sayf("In all: %s in %d files", countOf(tally.Calls, "call"), len(sources))
	}
	if tally.Calls > 0 {
		const maxShown = 20
		servers := tally.Servers()
		if len(servers) > maxShown {
			servers = append(servers[:maxShown], ingest.Count{Name: "others", Calls: tally.Calls})
			for _, shown := range servers[:maxShown] {
				servers[maxShown].Calls -= shown.Calls
			}
		}
		sayf("Calls by server: %s", listCounts(servers))
		sayf("Null fields: %s", cmp.Or(listCounts(tally.Nulls()), "none"))
	}
	saySources(sources)
}

func listCounts(counts []ingest.Count) string {
	items := make([]string, len(counts))
	for i, count := range counts {
		items[i] = cmp.Or(count.Name, "(null)") + " " + humanize.Comma(count.Calls)
	}
	return strings.Join(items, ", ")
}
