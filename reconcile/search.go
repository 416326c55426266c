package reconcile

import (
	"context"
	"encoding/binary"
	"hash/fnv"

	"trailctl/internal/event"
	"trailctl/internal/spool"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// A Call is one row of a search. All of its text is hostile.
type Call struct {
	// Verdict is that of a check of the vault alone, and Note says why it is not Intact.
	Verdict Verdict
	Note    string

	// Record has the outcome of any response that is joined to the call. Its hashes are null unless a holder's key was given.
	Record        event.Record
	SecondVersion bool
	Host, CallID  string
	Checkpoint    int
	RegisteredAt  event.Time
	SourceFile    string // that it was backfilled from
	Line          int64
	Events        []string // with a holder's key: its own, and then those that are joined to it
}

// Searched says what Search found.
type Searched struct {
	Account
	Calls  int64
	Others int64 // other events that Match finds, and that are part of no call
}

// Search calls emit with each selected call of the trail, oldest first. The Call is reused.
func Search(ctx context.Context, s Selection, emit func(*Call) error) (result Searched, err error) {
	q, err := inquire(ctx, &s, true)
	if err != nil {
		return result, err
	}
	defer q.vault.Close()
	if err := q.findBlocks(); err != nil {
		return result, err
	}
	if err := q.link(ctx); err != nil {
		return result, err
	}
	blocks := q.blocksOf(event.Call, event.SecondVersion)
	if s.Match != nil {
		blocks = append(blocks, q.blocksOf(event.Other)...)
	}
	var sorted spool.Sorter
	defer sorted.Close()
	var met headcount
	err = scanBlocks(ctx, q, blocks, (*blockReader).search, func(_ *blockReader, found *haul) error {
		result.Calls, result.Others = result.Calls+found.calls, result.Others+found.others
		return found.into(&sorted, &met)
	})
	if err != nil {
		return result, err
	}
	met.state(q)
	result.Account = q.conclude()
	var call Call
	return result, sorted.Each(func(record []byte) error {
		if call.decode(string(record[orderBytes:])); ctx.Err() != nil {
			return ctx.Err()
		}
		return emit(&call)
	})
}

// A haul is what was taken from one pack: records that start with their place in the order.
type haul struct {
	headcount
	records       [][]byte
	calls, others int64
	shared        []sharedEvent
}

func (h *haul) into(sorted *spool.Sorter, met *headcount) error {
	met.add(&h.headcount)
	for _, record := range h.records {
		if err := sorted.Add(record); err != nil {
			return err
		}
	}
	return nil
}

// An order key has a time, a run, a file and a line, and then what tells the events of one line apart.
const (
	lineBytes  = 8 + 4 + 4 + 8
	orderBytes = lineBytes + 1 + 8 + 1
)

// appendOrder appends bytes that sort an event by its time, and then as it was logged. One with no time comes first.
func appendOrder(dst []byte, b *vault.Block, e *trail.Entry, half int) []byte {
	ev := e.Events()[half]
	var at uint64
	if ev.Time.Valid {
		at = uint64(ev.Time.Millis) ^ 1<<63
	}
	line := ev.Line
	if half == event.Response && e.Request.Time == ev.Time { // the rows may have come newest first
		line = max(line, e.Request.Line)
	}
	file := fnv.New32a()
	_, _ = file.Write([]byte(e.File)) // a hash does not fail
	dst = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, at), uint32(b.Run().Number))
	dst = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(dst, file.Sum32()), uint64(line))
	return append(binary.BigEndian.AppendUint64(append(dst, byte(e.Kind)), uint64(e.Seq)), byte(half))
}

func (r *blockReader) search() (*haul, error) {
	found := new(haul)
	run := r.block.Run()
	var scratch []byte
	for at, e := range r.rows() {
		if r.block.Segment.Kind != event.Other {
			found.countErased(e, r.Scope)
		}
		if _, isPart := r.callOf[at]; isPart || !r.picks(at) {
			continue
		} else if e.Kind == event.Other {
			found.others++
			continue
		}
		c := Call{
			Record: e.Record, SecondVersion: e.Kind == event.SecondVersion, Host: e.Stream.Host, CallID: e.ID,
			Checkpoint: run.Number, SourceFile: e.File, Line: e.Line(),
		}
		c.Record.Outcome = r.outcome(at)
		c.Verdict, c.Note = r.judge(run, e)
		if registered := r.runs[run].Entry.RegisteredAt; !registered.IsZero() {
			c.RegisteredAt = event.TimeOf(registered)
		}
		var texts [][]byte
		if r.keys.IsEmpty() {
			c.Record.ArgsHash, c.Record.EventHash, c.Record.ResultHash = "", event.Hash{}, event.Hash{}
		} else {
			texts = r.texts(at)
		}
		half := event.Request
		if !e.Request.Exists() {
			half = event.Response
		}
		scratch = c.encode(appendOrder(scratch[:0], r.block, e, half), texts)
		found.records, found.calls = append(found.records, append([]byte(nil), scratch...)), found.calls+1
		*found.verdicts.counter(c.Verdict)++
	}
	return found, nil
}

// textFields lists the members that encode and decode treat alike.
func (c *Call) textFields() [10]*string {
	r := &c.Record
	return [...]*string{(*string)(&c.Verdict), &c.Note, &r.Server, &r.Tool, &r.Actor, &r.ArgsHash, (*string)(&r.Outcome), &c.Host, &c.CallID, &c.SourceFile}
}

func (c *Call) encode(dst []byte, events [][]byte) []byte {
	for _, text := range c.textFields() {
		dst = event.AppendText(dst, *text)
	}
	dst = event.AppendTime(event.AppendTime(dst, c.Record.Time), c.RegisteredAt)
	dst = event.AppendHash(event.AppendHash(dst, &c.Record.EventHash), &c.Record.ResultHash)
	var version int64
	if c.SecondVersion {
		version = 1
	}
	for _, n := range [...]int64{version, int64(c.Checkpoint), c.Line, int64(len(events))} {
		dst = event.AppendNumber(dst, n)
	}
	for _, text := range events {
		dst = event.AppendText(dst, text)
	}
	return dst
}

func (c *Call) decode(encoded string) {
	d := event.NewDecoder(encoded)
	for _, text := range c.textFields() {
		*text = d.Text()
	}
	c.Record.Time, c.RegisteredAt, c.Record.EventHash, c.Record.ResultHash = d.Time(), d.Time(), d.Hash(), d.Hash()
	c.SecondVersion, c.Checkpoint, c.Line, c.Events = d.Number() == 1, int(d.Number()), d.Number(), nil
	for range d.Number() {
		c.Events = append(c.Events, d.Text())
	}
}
