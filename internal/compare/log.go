package compare

import (
	"cmp"
	"context"
	"encoding/binary"
	"strings"

	"trailctl/ingest"
	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/spool"
)

// A Reading says how an input is matched, and whom to tell.
type Reading struct {
	Options ingest.Options
	match.Mode

	// KeepText keeps the text of the events that wait, in a temporary file in Folder.
	KeepText bool
	Folder   string

	// ByStream keeps what Log.StreamSpan needs.
	ByStream bool

	// Opens says whether to open the blocks that an entry could be in. If it is nil, they always are.
	Opens func(*event.Entry) bool

	// Offered is told of each entry as it is read. If it returns true, the entry
	// waits for Log.Waiting. It should, if any of its tickets does.
	Offered func(*Log, *event.Entry, [2]match.Ticket) (wait bool, err error)

	// Settled is told of each log when all of it is matched.
	Settled func(*Log) error
}

// A Log is one input or, in Parquet that was made from several, one of those.
type Log struct {
	*match.Log
	Name         string
	OneOfSeveral bool

	// Sum is the sum of its events' hashes, which no container, row order or option changes.
	Sum event.Hash

	// Span has the times from its first event to its last. StreamSpan gives them for one host and source.
	Span    event.Span
	streams map[[2]uint32]event.Span // by the numbers of their names

	index   *Index
	waiting spool.Spool
	count   int // of the entries that wait
	cuts    []cut
	buffer  []byte

	newMatches []logMatch    // while it is read
	matches    packedMatches // once it is closed
}

// A Match says which registered event a log's event is.
type Match struct {
	ID  match.ID // None if it is left over
	Cut bool     // the two differ, but one begins the other
}

// A cut is a waiting event that a registered one begins, or begins with.
type cut struct {
	entry, half int
	ticket      match.Ticket
	context     event.Context
	forms       []match.ID
	taken       match.ID
}

// Read matches one input against the Index.
func (x *Index) Read(ctx context.Context, in ingest.Input, r Reading) (ingest.Source, error) {
	in.Formers = x.hasFormat1
	var log *Log
	var file string
	settle := func() error {
		defer log.close()
		log.settle()
		return r.Settled(log)
	}
	source, err := ingest.Read(ctx, in, r.Options, func(batch ingest.Batch) error {
		if log != nil && batch.File != file {
			if err := settle(); err != nil {
				return err
			}
			log = nil
		}
		if log == nil {
			log, file = x.newLog(in.Name, &r), batch.File
			log.OneOfSeveral = file != ""
			if in.Tail != nil && in.Tail.From.Done > 0 {
				log.keepEarlierLines()
			}
		}
		return cmp.Or(log.offer(batch.Calls, &r), log.offer(batch.Others, &r))
	})
	switch {
	case log == nil:
	case err == nil:
		err = settle()
	default:
		log.close()
	}
	return source, err
}

func (x *Index) newLog(name string, r *Reading) *Log {
	return &Log{
		Log: x.NewLog(r.Mode), Name: strings.ToValidUTF8(name, "\uFFFD"), streams: map[[2]uint32]event.Span{},
		index: x, waiting: spool.Spool{Folder: r.Folder},
	}
}

// keepEarlierLines marks as matched what a follow has already stored from this file.
// Otherwise a new line would match an identical old one, and never be stored.
func (l *Log) keepEarlierLines() {
	x := l.index
	x.continued = l
	for _, b := range x.Blocks {
		l.keepEarlierLinesIn(b)
	}
	for _, id := range x.adopted[l.Name] {
		l.Keep(id)
	}
}

func (l *Log) keepEarlierLinesIn(b *Block) {
	if !b.Run().Manifest.Followed {
		return
	}
	x, name := l.index, l.index.labels.name(l.Name)
	for row := range x.Rows(b) {
		for _, id := range row.Events {
			if id != match.None && x.labels.packed.all[b.label(row.Number)].file == name {
				l.Keep(id)
			}
		}
	}
}

func (l *Log) close() {
	l.index.continued = nil
	l.Close()
	l.waiting.Close()
	l.cuts, l.buffer = nil, nil
	l.matches, l.newMatches = packMatches(l.newMatches), nil
}

func (l *Log) offer(entries []event.Entry, r *Reading) error {
	for i := range entries {
		e := &entries[i]
		opens := r.Opens == nil || r.Opens(e)
		var span event.Span
		for _, ev := range e.Events() {
			if !ev.Exists() {
				continue
			}
			span.Add(ev.StatedTime())
			if ev.Part == 0 {
				addHash(&l.Sum, &ev.Hash)
			}
			if opens {
				if err := l.index.openFor(ev); err != nil {
					return err
				}
			}
		}
		l.Span.Join(span)
		if r.ByStream && !span.IsZero() {
			key := l.streamKey(e.Stream)
			span.Join(l.streams[key])
			l.streams[key] = span
		}
		tickets := l.offerAsRegistered(e)
		if wait, err := r.Offered(l, e, tickets); err != nil {
			return err
		} else if !wait {
			continue
		}
		if err := l.addWaiting(e, tickets, r); err != nil {
			return err
		}
	}
	return nil
}

func addHash(sum, hash *event.Hash) {
	for i := 0; i < len(sum); i += 8 {
		binary.LittleEndian.PutUint64(sum[i:], binary.LittleEndian.Uint64(sum[i:])+binary.LittleEndian.Uint64(hash[i:]))
	}
}

// addWaiting stores an entry for Waiting, and notes the registered events that it could be a truncation of, or the reverse.
func (l *Log) addWaiting(e *event.Entry, tickets [2]match.Ticket, r *Reading) error {
	for half, ev := range e.Events() {
		if !ev.Exists() || tickets[half].Matched() {
			continue
		}
		// Many events begin with the same torn line. A backfill must store them all, so it accepts only Splunk's own cut.
		if forms := l.index.cutForms(ev, !r.Continues); len(forms) > 0 {
			l.cuts = append(l.cuts, cut{entry: l.count, half: half, ticket: tickets[half], context: ev.Context, forms: forms})
		}
	}
	l.buffer = appendWaiting(l.buffer[:0], e, tickets, r.KeepText)
	l.count++
	return l.waiting.Add(l.buffer)
}

func (l *Log) settle() {
	l.Settle()
	for i := range l.cuts {
		c := &l.cuts[i]
		c.taken = match.None
		if l.Resolve(c.ticket) == match.None {
			c.taken = l.TakeCut(c.context, c.forms)
		}
	}
}

func (l *Log) streamKey(s event.Stream) [2]uint32 {
	return [2]uint32{l.index.labels.name(s.Host), l.index.labels.name(s.Source)}
}

// StreamSpan returns the times from the first event of a host and source to its last, if the log has any.
func (l *Log) StreamSpan(s event.Stream) (event.Span, bool) {
	span, found := l.streams[l.streamKey(s)]
	return span, found
}

// HasWaiting reports whether any entry waited.
func (l *Log) HasWaiting() bool { return l.count > 0 }

// Waiting calls use with each entry that waited, in order, and the matches of its
// events. The entry is use's to keep. It can be called only from Reading.Settled.
func (l *Log) Waiting(use func(*event.Entry, [2]Match) error) error {
	cuts, number := l.cuts, 0
	return l.waiting.Each(func(record []byte) error {
		e, tickets, err := parseWaiting(record)
		if err != nil {
			return err
		}
		matches := [2]Match{{ID: l.Resolve(tickets[0])}, {ID: l.Resolve(tickets[1])}}
		for ; len(cuts) > 0 && cuts[0].entry == number; cuts = cuts[1:] {
			if c := cuts[0]; c.taken != match.None {
				matches[c.half] = Match{c.taken, true}
			}
		}
		number++
		return use(e, matches)
	})
}

// LeftOver returns which of an entry's events is the first that the trail lacks, or false for neither.
func LeftOver(e *event.Entry, matches [2]Match) (half int, left bool) {
	for half, ev := range e.Events() {
		if ev.Exists() && matches[half].ID == match.None {
			return half, true
		}
	}
	return 0, false
}
