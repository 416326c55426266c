// Package ingest reads logs of MCP tool calls, in the forms that Splunk,
// gateways and clients write them. It yields every event, with a [Record] for each call.
//
// [Expand] turns names into inputs, and [Read] streams one input as batches of
// [Call]s. It recognises the container (JSON, Splunk's exports, CSV, OTLP,
// Parquet, compressed or not) and the shape of each event from the content.
// [Options] describe a log that is not recognised. The [Source] that Read returns
// accounts for every event, and says whether the input was whole.
//
// An event's hash ([HashEvent]) is the same in every container, key order and
// row order. [Record.AppendJSON] gives the bytes to commit to, and a
// [ParquetWriter] saves calls in a form that Read takes again.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"trailctl/ingest/internal/container"
	"trailctl/internal/parallel"
)

// A Batch is a few MiB of an input, or one larger event. Its events may share
// memory, so keeping one Raw keeps its neighbours too.
type Batch struct {
	Calls  []Call
	Others []Call // an entry for each event that is no part of a call

	// File names the log that the batch is from, in Parquet that was made from several.
	File string
}

// Read streams the entries of one input to emit, which owns each Batch for good
// and is called by Read's own goroutine. Calls come in the input's order. A
// request and its response come where the later of the two stands, and a half
// whose other half never comes is held back for a while.
//
// After an error, discard what was emitted. When ctx is cancelled Read returns
// at once, and leaves behind any read of the input that is blocked.
func Read(ctx context.Context, in Input, opts Options, emit func(Batch) error) (Source, error) {
	rules, err := opts.compileFor(in)
	if err != nil {
		return Source{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	workers := runtime.GOMAXPROCS(0)
	r := &reading{
		ctx: ctx, in: in, opts: opts, rules: rules,
		todo: make(chan *job, 2*workers), ordered: make(chan *job, 2*workers),
		memory: semaphore.NewWeighted(maxInFlight),
	}
	for range workers {
		go r.work()
	}
	go func() {
		r.err = r.split()
		close(r.todo)
		close(r.ordered)
	}()
	c := newCollector(in, emit, newMapper(rules))
	err = parallel.Drain(ctx, r.ordered, func(j *job) error {
		defer r.memory.Release(j.weight)
		return parallel.Drain(ctx, j.chunks, c.add)
	})
	if err != nil {
		return Source{}, err
	}
	if r.err != nil {
		return Source{}, r.err
	}
	return c.finish(r.source, r.summary, r.growing)
}

// maxInFlight bounds the bytes that have been split off and not yet emitted.
const maxInFlight = 32 << 20

// A reading is one goroutine that splits the input into jobs, workers that do
// them, and Read, which takes their results in order. It does not use parallel.Map,
// because one job can give many chunks, and Read must not wait for a blocked input.
type reading struct {
	ctx   context.Context
	in    Input
	opts  Options
	rules *rules

	todo, ordered chan *job
	memory        *semaphore.Weighted

	// The splitter sets these before it closes ordered.
	source  Source
	summary container.Summary
	growing bool // the input's writer may not have finished
	err     error
}

type job struct {
	rules  *rules
	run    func(*mapper)
	first  *chunk
	weight int64
	chunks chan *chunk
}

func (r *reading) work() {
	var m *mapper
	_ = parallel.Drain(r.ctx, r.todo, func(j *job) error { // Read reports a cancellation
		if m == nil {
			m = newMapper(j.rules)
		}
		m.out, m.send = j.first, func(c *chunk) error { return parallel.Send(r.ctx, j.chunks, c) }
		j.run(m)
		m.flush()
		close(j.chunks)
		if j.weight > blockBytes {
			m = nil // frees the buffers that a large event grew
		}
		return nil
	})
}

// submit queues a job, which starts by filling the given chunk.
func (r *reading) submit(first *chunk, run func(*mapper)) error {
	j := &job{rules: r.rules, run: run, first: first, weight: min(int64(first.size), maxInFlight), chunks: make(chan *chunk, 1)}
	if err := r.memory.Acquire(r.ctx, j.weight); err != nil {
		return err
	}
	return cmp.Or(parallel.Send(r.ctx, r.ordered, j), parallel.Send(r.ctx, r.todo, j))
}

func (r *reading) split() error {
	stored := r.in.Reader
	if stored == nil && r.in.Name == "-" {
		stored = os.Stdin
	} else if stored == nil {
		file, err := os.Open(r.in.Name)
		if err != nil {
			return err
		}
		defer file.Close()
		stored = file
	}
	line, err := r.splitStream(stored)
	if err != nil {
		if !errors.Is(err, container.ErrTooLarge) {
			line = 0
		}
		return fmt.Errorf("%s: %w", container.Place(r.in.Name, line), err)
	}
	return nil
}

// splitStream returns the line at which it stopped.
func (r *reading) splitStream(stored io.Reader) (line int64, err error) {
	file, modified := regularFile(stored)
	recent := !r.in.Finished && MayGrow(modified)
	meter := newMeter(r.ctx, stored)
	content := plainContent(meter)
	if r.in.Tail == nil {
		if err := content.decode(); err != nil {
			return 0, err
		}
	}
	defer content.close()
	var text io.Reader = content
	if r.in.Content != nil {
		text = io.TeeReader(content, r.in.Content)
	}
	stream := r.in.Tail.stream(text)
	if content.startsWith("PAR1") && stream.From.Offset == 0 {
		return 0, r.parquet(content, text, file)
	}
	stream.Growing = stream.Growing || recent && !content.compressed
	r.growing = stream.Growing
	summary, err := container.SplitStream(stream, r.rules.shapes.IsField, func(pieces []container.Piece) error {
		size := 0
		for _, p := range pieces {
			size += len(p.Text)
		}
		return r.submit(&chunk{size: size, read: meter.bytes}, func(m *mapper) { m.pieces(pieces) })
	})
	if err != nil {
		return summary.Line, err
	}
	r.summary, r.source.Read = summary, Prefix{Bytes: summary.Whole, SHA256: summary.SHA256}
	return 0, r.account(content)
}

// account reads any stored bytes that are left, and notes their size, hash and encodings.
func (r *reading) account(c *content) error {
	if _, err := io.Copy(io.Discard, c.stored); err != nil {
		return err
	}
	if c.damage != nil {
		r.summary.Notes.Incomplete.Addf(0, "the %s data is cut off or damaged at its end (%v); copy or export it again", c.encoding[0], c.damage)
	}
	r.source.Bytes, r.source.SHA256 = c.stored.bytes, Hash(c.stored.digest.Sum(nil))
	for _, encoding := range slices.Backward(c.encoding) {
		r.source.Format += ", " + encoding
	}
	return nil
}

// MayGrow reports whether a file that was modified at some time may be in the middle of a line.
func MayGrow(modified time.Time) bool { return time.Since(modified) < 5*time.Minute }

// regularFile returns random access to what is left of r, and when it was last modified.
// Both are zero unless r is a regular file.
func regularFile(r io.Reader) (rest io.ReaderAt, modified time.Time) {
	file, ok := r.(*os.File)
	if !ok {
		return nil, time.Time{}
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, time.Time{}
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, info.ModTime()
	}
	return io.NewSectionReader(file, start, math.MaxInt64-start), info.ModTime()
}
