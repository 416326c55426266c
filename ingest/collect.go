package ingest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"trailctl/ingest/internal/container"
)

// A block of halves is paired at once. It must be long enough to show the row order.
const (
	blockBytes  = 2 << 20
	blockEvents = 8192
)

// A collector takes chunks in order, pairs their halves, keeps the accounts and emits batches.
type collector struct {
	in      Input
	emit    func(Batch) error
	pairer  *pairer
	overlap overlap

	// The latest chunks wait here, so that a short input that fails emits nothing.
	batch        Batch
	halves       []*half
	size, events int

	source Source
	notes  container.Notes
	times  timeTally
	sample sample
	// A torn line in a log of some other kind is committed, but is no sign that the log was understood.
	recognised bool
	foreign    bool
}

func newCollector(in Input, emit func(Batch) error) *collector {
	return &collector{in: in, emit: emit, pairer: newPairer()}
}

func (c *collector) add(next *chunk) error {
	if next.err != nil {
		return fmt.Errorf("%s: %w", container.Place(c.in.Name, next.line), next.err)
	}
	if next.files != nil {
		var repeated int64
		next.Calls, repeated = c.overlap.drop(next.Calls, next.files)
		c.source.Repeated += repeated
	}
	if len(c.halves) == 0 || c.size+next.size > blockBytes || c.events >= blockEvents {
		if err := c.flush(); err != nil {
			return err
		}
		c.batch = next.Batch
	} else {
		c.batch.Calls, c.batch.Skipped = append(c.batch.Calls, next.Calls...), append(c.batch.Skipped, next.Skipped...)
	}
	for i := range next.halves {
		c.halves = append(c.halves, &next.halves[i])
	}
	c.size, c.events = c.size+next.size, c.events+int(next.events)

	c.source.Events += next.events
	c.foreign = c.foreign || next.foreign
	c.notes.Add(next.notes)
	c.times.add(next.times)
	for _, name := range next.shapes {
		if !slices.Contains(c.source.Shapes, name) {
			c.source.Shapes = append(c.source.Shapes, name)
		}
	}
	if c.in.Progress != nil {
		c.in.Progress(next.read)
	}
	return nil
}

func (t *timeTally) add(later timeTally) {
	if t.first == "" {
		t.first, t.firstLine = later.first, later.firstLine
	}
	t.good, t.zoneless, t.bad = t.good+later.good, t.zoneless+later.zoneless, t.bad+later.bad
}

// pair joins the halves that wait, and puts their calls in place among the others.
func (c *collector) pair() {
	mixed := len(c.batch.Calls) > 0
	c.pairer.add(&c.batch, c.halves)
	if mixed && len(c.halves) > 0 {
		slices.SortStableFunc(c.batch.Calls, func(a, b Call) int {
			return cmp.Compare(max(a.Request.Line, a.Response.Line), max(b.Request.Line, b.Response.Line))
		})
	}
	clear(c.halves)
	c.halves = c.halves[:0]
}

func (c *collector) flush() error {
	c.pair()
	batch := c.batch
	c.batch, c.size, c.events = Batch{}, 0, 0
	if len(batch.Calls)+len(batch.Skipped) == 0 {
		return nil
	}
	c.count(batch)
	return c.emit(batch)
}

func (c *collector) count(batch Batch) {
	s := &c.source
	s.Calls += int64(len(batch.Calls))
	s.Skipped += int64(len(batch.Skipped))
	c.sample.add(batch.Skipped)
	for i := range batch.Calls {
		call := &batch.Calls[i]
		s.Dropped += int64(call.Dropped)
		if call.Request.Raw != nil && call.Response.Raw != nil {
			s.Paired++
		}
		if call.Record.Outcome == Unreadable {
			s.Unreadable++
		}
		c.recognised = c.recognised || call.Record.Outcome != Unreadable || call.Record.Tool != ""
		for _, e := range [...]*Event{&call.Request, &call.Response} {
			if e.Raw != nil && !e.Time.Valid {
				s.Untimed++
			}
		}
	}
}

// finish emits what is left. Stored and notes are the splitter's part of the account.
func (c *collector) finish(stored Source, notes container.Notes) (Source, error) {
	// A few bad times must not stop a file. But calls that are committed with no
	// time stay so, and so a log whose times are not understood at all is refused.
	if t := c.times; t.first != "" && (t.good == 0 || t.zoneless >= t.good) {
		return Source{}, fmt.Errorf("%s: %s", container.Place(c.in.Name, t.firstLine), t.first)
	}
	c.pair()
	for c.pairer.finish(); len(c.pairer.waiting) > 0; {
		before := c.pairer.size
		c.pairer.release()
		if c.size += before - c.pairer.size; c.size > blockBytes {
			if err := c.flush(); err != nil {
				return Source{}, err
			}
		}
	}
	if err := c.flush(); err != nil {
		return Source{}, err
	}
	c.notes.Format = cmp.Or(notes.Format, c.notes.Format, "empty")
	c.notes.Add(notes)
	c.notes.Close()

	s := c.source
	s.Name, s.Bytes, s.SHA256, s.Read = c.in.Name, stored.Bytes, stored.SHA256, stored.Read
	s.Format, s.Previews = c.notes.Format+stored.Format, c.notes.Previews
	s.Incomplete, s.Warnings = c.notes.Incomplete.Sentences(s.Name), c.notes.Warnings.Sentences(s.Name)
	if idle := c.in.MayBeIdle && !c.foreign; !c.recognised && !idle && s.Skipped > 0 {
		s.Shapes = nil
		s.Unrecognised = fmt.Sprintf("%s: no tool call among its %s (%s): %s", s.Name, english.Plural(int(s.Events), "event", ""), s.Format, c.sample.describe(c.notes.Columns))
	}
	return s, nil
}
