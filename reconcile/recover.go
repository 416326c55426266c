package reconcile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"

	"trailctl/ingest"
	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// Recovered says what Recover wrote.
type Recovered struct {
	Account
	Calls, Others int64
	Versions      int64 // second versions, which were left out
}

// Recover writes the selected events as they were registered, other events too, oldest first and one a line.
// An event that has a context, or that would not read as itself on a line, is wrapped as [ingest.Restorer] does it.
func Recover(ctx context.Context, s Selection, w io.Writer) (result Recovered, err error) {
	if len(s.Keys) == 0 {
		return result, errors.New("the events are sealed; add the holder's --key")
	}
	q, err := openQuery(ctx, &s, true)
	if err != nil {
		return result, err
	}
	defer q.vault.Close()
	if err := q.prepare(ctx, !s.takesAll()); err != nil {
		return result, err
	}
	var found collection
	defer found.Close()
	copies := eventCopies{shared: map[sharedEvent]*copyCount{}, ofLine: map[sharedEvent]*copyCount{}}
	blocks := q.blocksOf(event.Call, event.Other, event.SecondVersion)
	err = scanBlocks(ctx, q, blocks, (*blockReader).recover, func(r *blockReader, pack *packResult) error {
		if r.block.Segment.Kind == event.SecondVersion {
			result.Versions += pack.calls
			return nil
		}
		for _, shared := range pack.shared {
			copies.shared[shared] = new(copyCount)
		}
		return found.add(pack)
	})
	if err != nil {
		return result, err
	}
	q.stateCounts(&found.entryCounts)
	result.Account, result.Calls, result.Others = q.conclude(), found.calls, found.others
	return result, found.Each(func(record []byte) (err error) {
		if copies.isNew(record) {
			_, err = w.Write(record[recoveredHeader:])
		}
		return cmp.Or(err, ctx.Err())
	})
}

// recoveredHeader is the length of what comes before the line in a record of Recover:
// a sort key, a sharedEvent, and the result of partOf.
const recoveredHeader = sortKeyBytes + len(sharedEvent{}) + 8

func (r *blockReader) recover() (*packResult, error) {
	found := new(packResult)
	restorer, err := ingest.NewRestorer()
	if err != nil {
		return nil, err
	}
	var record []byte
	for at, e := range r.rows() {
		found.countErased(e, r.Scope)
		if !r.selects(at) {
			continue
		}
		events := r.events(at)
		if len(events[0])+len(events[1]) == 0 {
			continue
		}
		for half, ev := range e.Events() {
			if !ev.Exists() {
				continue
			}
			record = appendSortKey(record[:0], r.block, e, half)
			shared := sharedEventOf(record, ev)
			if ev.Part > 0 {
				found.shared = append(found.shared, shared)
			}
			record = binary.BigEndian.AppendUint64(append(record, shared[:]...), partOf(e, ev))
			if record, err = restorer.Append(record, events[half], ev.Context); err != nil {
				return nil, err
			}
			found.records = append(found.records, bytes.Clone(record))
		}
		if e.Kind == event.Other {
			found.others++
		} else {
			found.calls++
		}
		verdict, _ := r.judge(r.block.Run(), e)
		*found.verdicts.counter(verdict)++
	}
	return found, nil
}

// A sharedEvent names an event by its run, file, line and hash. The entry of each of its calls has a copy.
type sharedEvent [32]byte

func sharedEventOf(sortKey []byte, ev *event.Event) (name sharedEvent) {
	copy(name[:8], sortKey[8:])
	binary.BigEndian.PutUint64(name[8:], uint64(ev.Line))
	copy(name[16:], ev.Hash[:])
	return name
}

var partSeed = maphash.MakeSeed()

// partOf tells the calls of one event apart. Format 1 did not number them.
func partOf(e *trail.Entry, ev *event.Event) uint64 {
	if ev.Part == event.UnknownPart {
		return maphash.Comparable(partSeed, [...]string{e.ID, e.Record.Tool, e.Record.ArgsHash})
	}
	return uint64(ev.Part)
}

// eventCopies tells the vault's copies of an event from the log's repeats of it. An event with
// several calls is stored once for each call, and must be written once. One that was logged twice must be written twice.
type eventCopies struct {
	shared map[sharedEvent]*copyCount // those known to have several calls, whose times can differ
	ofLine map[sharedEvent]*copyCount // the other events of the current line
	line   [lineKeyBytes]byte
}

type copyCount struct {
	written int
	byPart  map[uint64]int
}

func (c *eventCopies) isNew(record []byte) bool {
	if line := [lineKeyBytes]byte(record); line != c.line {
		c.line = line
		clear(c.ofLine)
	}
	name, part := sharedEvent(record[sortKeyBytes:]), binary.BigEndian.Uint64(record[recoveredHeader-8:])
	count := cmp.Or(c.shared[name], c.ofLine[name])
	if count == nil {
		count = new(copyCount)
		c.ofLine[name] = count
	}
	if count.byPart == nil {
		count.byPart = map[uint64]int{}
	}
	count.byPart[part]++
	isNew := count.byPart[part] > count.written
	count.written = max(count.written, count.byPart[part])
	return isNew
}
