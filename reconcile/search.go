package reconcile

import (
	"bytes"
	"context"

	"trailctl/internal/event"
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
	q, err := openQuery(ctx, &s, true)
	if err != nil {
		return result, err
	}
	defer q.vault.Close()
	if err := q.prepare(ctx, true); err != nil {
		return result, err
	}
	blocks := q.blocksOf(event.Call, event.SecondVersion)
	if s.Match != nil {
		blocks = append(blocks, q.blocksOf(event.Other)...)
	}
	var found collection
	defer found.Close()
	err = scanBlocks(ctx, q, blocks, (*blockReader).search, func(_ *blockReader, pack *packResult) error { return found.add(pack) })
	if err != nil {
		return result, err
	}
	q.stateCounts(&found.entryCounts)
	result = Searched{Account: q.conclude(), Calls: found.calls, Others: found.others}
	var call Call
	return result, found.Each(func(record []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		call.decode(string(record[sortKeyBytes:]))
		return emit(&call)
	})
}

func (r *blockReader) search() (*packResult, error) {
	found := new(packResult)
	run := r.block.Run()
	var scratch []byte
	for at, e := range r.rows() {
		if r.block.Segment.Kind != event.Other {
			found.countErased(e, r.Scope)
		}
		if _, isPart := r.callOf[at]; isPart || !r.selects(at) {
			continue
		}
		if e.Kind == event.Other {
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
			clearHashes(&c.Record)
		} else {
			texts = r.texts(at)
		}
		half := event.Request
		if !e.Request.Exists() {
			half = event.Response
		}
		scratch = c.encode(appendSortKey(scratch[:0], r.block, e, half), texts)
		found.records = append(found.records, bytes.Clone(scratch))
		found.calls++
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
