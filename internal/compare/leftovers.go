package compare

import (
	"cmp"

	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/narrow"
	"trailctl/internal/spool"
)

// A Leftover is an entry of a log with an event that the trail lacks.
type Leftover struct {
	*event.Entry
	Half   int      // the first event that is left over
	Anchor match.ID // the registered event that its other event is, or None
}

// Event returns the first event that is left over.
func (l Leftover) Event() *event.Event { return l.Events()[l.Half] }

// Leftovers is a list of them in encrypted temporary files. The zero
// Leftovers is empty. Many can read it at once, if none adds.
type Leftovers struct {
	// The events' text lies apart, because it is large and most readers do not want it.
	entries, texts numberedSpool
	buffer         []byte
}

// Len returns how many were added.
func (l *Leftovers) Len() int { return l.entries.ends.Len() }

// Add appends a leftover.
func (l *Leftovers) Add(left Leftover) error {
	l.buffer = event.AppendNumber(event.AppendNumber(l.buffer[:0], int64(left.Half)), int64(left.Anchor))
	l.buffer = appendEntry(l.buffer, left.Entry, false)
	if err := l.entries.add(l.buffer); err != nil {
		return err
	}
	l.buffer = l.buffer[:0]
	if len(left.Request.Raw)+len(left.Response.Raw) > 0 {
		l.buffer = event.AppendText(event.AppendText(l.buffer, left.Request.Raw), left.Response.Raw)
	}
	return l.texts.add(l.buffer)
}

// At returns leftover number i, without its events' text.
func (l *Leftovers) At(i int) (Leftover, error) {
	record, err := l.entries.at(i)
	if err != nil {
		return Leftover{}, err
	}
	d := decoderOf(record)
	left := Leftover{Half: d.Below(2), Anchor: match.ID(d.Number()), Entry: parseEntry(&d, len(record))}
	return left, d.Err()
}

// WithText is At with whatever text the events were added with.
func (l *Leftovers) WithText(i int) (Leftover, error) {
	left, err := l.At(i)
	record, textErr := l.texts.at(i)
	if err := cmp.Or(err, textErr); err != nil || len(record) == 0 {
		return left, err
	}
	d := decoderOf(record)
	left.Request.Raw, left.Response.Raw = parseRaw(&d), parseRaw(&d)
	return left, d.Err()
}

// Close discards the leftovers.
func (l *Leftovers) Close() {
	l.entries.records.Close()
	l.texts.records.Close()
	*l = Leftovers{}
}

// A numberedSpool is a spool whose records are read by their numbers. An empty record takes no room on disk.
type numberedSpool struct {
	records spool.Spool
	ends    narrow.List
}

func (s *numberedSpool) add(record []byte) (err error) {
	if len(record) > 0 {
		err = s.records.Add(record)
	}
	s.ends.Add(s.records.End())
	return err
}

func (s *numberedSpool) at(i int) ([]byte, error) {
	from, to := int64(0), s.ends.At(i)
	if i > 0 {
		from = s.ends.At(i - 1)
	}
	if from == to {
		return nil, nil
	}
	return s.records.Between(from, to)
}
