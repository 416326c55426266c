package ingest

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/dustin/go-humanize/english"

	"trailctl/ingest/internal/container"
	"trailctl/internal/event"
)

// A block of events is paired at once. It must be long enough to show the row order.
const (
	blockBytes  = 2 << 20
	blockEvents = 8192
)

// A collector takes chunks in order, joins split lines, pairs requests with responses, and emits and counts batches.
type collector struct {
	in       Input
	emit     func(Batch) error
	joiner   joiner
	pairer   *pairer
	previews previews
	from     Resume
	lastTime event.Time // of the latest event that had one

	// The latest chunks wait here, so that a short input that fails emits nothing.
	chunks []*chunk
	block  []*item
	size   int
	batch  Batch

	source Source
	observations
	sample sample
	series seriesTally
	// recognised says that some event was understood as part of a call. An unreadable
	// event with no tool does not count: any kind of log can have a torn line.
	recognised bool
}

func newCollector(in Input, emit func(Batch) error, m *mapper) *collector {
	c := &collector{in: in, emit: emit, joiner: joiner{mapper: m, waiting: map[uint64][]item{}}, pairer: newPairer()}
	if in.Tail != nil {
		c.from, c.lastTime = in.Tail.From, in.Tail.From.Time
		maps.Copy(c.pairer.servers, in.Tail.From.servers)
		c.pairer.started = in.Tail.From.started.clone() // the same lines may have to be read again
	}
	return c
}

func (c *collector) add(next *chunk) error {
	c.joiner.join(next)
	return c.addJoined(next)
}

func (c *collector) addJoined(next *chunk) error {
	if next.err != nil {
		return fmt.Errorf("%s: %w", container.Place(c.in.Name, next.line), next.err)
	}
	if len(c.block) > 0 && (next.file != c.batch.File || c.size+next.size > blockBytes || len(c.block) >= blockEvents) {
		if err := c.flush(); err != nil {
			return err
		}
	}
	c.chunks = append(c.chunks, next)
	c.size += next.size
	c.batch.File = next.file
	for i := range next.items {
		it := &next.items[i]
		if c.from.Done > 0 && it.First().Offset < c.from.Done { // an earlier Read of a followed log had it
			continue
		}
		if held, err := c.previews.holds(it); err != nil {
			return fmt.Errorf("%s: %w", container.Place(c.in.Name, it.Line()), err)
		} else if held {
			continue
		}
		c.block = append(c.block, it)
		if !next.fromParquet {
			c.fillTime(it.First())
		}
	}
	c.merge(&next.observations)
	c.series.add(next.series)
	if c.in.Progress != nil && next.read > 0 {
		c.in.Progress(next.read)
	}
	return nil
}

// fillTime gives an event with no time that of the event before it. Those at the
// start of the input get that of the first event with a time.
func (c *collector) fillTime(ev *event.Event) {
	switch {
	case !ev.Time.Valid && c.lastTime.Valid:
		ev.Time, ev.TimeOrigin = c.lastTime, event.FromNeighbour
	case ev.Time.Valid && !c.lastTime.Valid:
		for _, earlier := range c.block[:len(c.block)-1] {
			earlier.First().Time, earlier.First().TimeOrigin = ev.Time, event.FromNeighbour
		}
	}
	c.lastTime = ev.Time
}

// pair moves the block's entries to the batch, each call where the later of its events stands.
func (c *collector) pair() {
	c.pairer.add(&c.batch, c.block)
	for _, done := range c.chunks {
		done.recycle()
	}
	clear(c.chunks)
	c.chunks, c.block = c.chunks[:0], c.block[:0]
}

func (c *collector) flush() error {
	c.pair()
	batch := c.batch
	c.batch, c.size = Batch{File: batch.File}, 0
	if len(batch.Calls)+len(batch.Others) == 0 {
		return nil
	}
	c.count(batch)
	return c.emit(batch)
}

func (c *collector) count(batch Batch) {
	s := &c.source
	s.Calls += int64(len(batch.Calls))
	for i := range batch.Calls {
		call := &batch.Calls[i]
		s.Dropped += int64(call.Dropped)
		if call.Response.Exists() {
			s.Paired++
		}
		if call.Record.Outcome == Unreadable {
			s.Unreadable++
		}
		if !call.Record.Time.Valid {
			s.Untimed++
		}
		c.recognised = c.recognised || call.Record.Outcome != Unreadable || call.Record.Tool != ""
	}
	for i := range batch.Others {
		if other := &batch.Others[i]; other.Skipped {
			s.Skipped++
		} else {
			s.Others++
			c.recognised = c.recognised || other.Role == event.LoneResponse
		}
	}
	c.sample.add(batch.Others)
	s.Events = s.Calls + s.Paired + s.Others + s.Skipped
}

// finish emits what is left. Stored and split are the splitter's part of the account.
func (c *collector) finish(stored Source, split container.Summary, growing bool) (Source, error) {
	if len(c.joiner.waiting) > 0 {
		if err := c.addJoined(c.joiner.finish(growing)); err != nil {
			return Source{}, err
		}
	}
	// A few bad times must not stop a file. But calls that are committed with no
	// time stay so, and so a log whose times are not understood at all is refused.
	if t := c.times; t.first != "" && c.from.Done == 0 && (t.good == 0 || t.zoneless >= t.good) {
		return Source{}, fmt.Errorf("%s: %s", container.Place(c.in.Name, t.firstLine), t.first)
	}
	c.block = append(c.block, c.previews.unrepeated()...)
	c.pair()
	c.pairer.finish()
	for len(c.pairer.waiting) > 0 {
		c.size += c.pairer.release()
		if c.size > blockBytes {
			if err := c.flush(); err != nil {
				return Source{}, err
			}
		}
	}
	if err := c.flush(); err != nil {
		return Source{}, err
	}
	return c.account(stored, split), nil
}

// account completes the Source, once every event is counted.
func (c *collector) account(stored Source, split container.Summary) Source {
	c.notes.Format = cmp.Or(split.Notes.Format, c.notes.Format, "empty")
	c.notes.Add(split.Notes)
	c.notes.Close()

	s := c.source
	s.Name, s.Bytes, s.SHA256, s.Read = c.in.Name, stored.Bytes, stored.SHA256, stored.Read
	s.Shapes, s.Recorded = c.shapes, c.series.finish()
	s.Next = c.next(split, stored.Bytes)
	s.Format, s.Previews = c.notes.Format+stored.Format, c.notes.Previews
	s.Incomplete, s.Warnings = c.notes.Incomplete.Sentences(s.Name), c.notes.Warnings.Sentences(s.Name)
	if !c.recognised && s.Others+s.Skipped > 0 {
		s.Shapes, s.Idle = nil, !c.sawNonMCP || c.sawProduct
		s.Unrecognised = fmt.Sprintf("%s: no tool call among its %s (%s): %s", s.Name, english.Plural(int(s.Events), "event", ""), s.Format, c.sample.describe(c.notes.Columns, s.Idle))
	}
	return s
}
