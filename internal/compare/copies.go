package compare

import (
	"cmp"
	"slices"
	"sort"

	"trailctl/internal/event"
	"trailctl/internal/match"
	"trailctl/internal/narrow"
	"trailctl/internal/trail"
)

// A logMatch is a registered event that a log has, and where that log says that it was logged.
type logMatch struct {
	id    match.ID
	label uint32
}

// packedMatches are a whole log's matches, sorted by id.
type packedMatches struct{ ids, labels narrow.List }

func packMatches(all []logMatch) (s packedMatches) {
	slices.SortFunc(all, func(a, b logMatch) int { return cmp.Compare(a.id, b.id) })
	for _, one := range all {
		s.ids.Add(int64(one.id))
		s.labels.Add(int64(one.label))
	}
	return s
}

func (s *packedMatches) len() int          { return s.ids.Len() }
func (s *packedMatches) id(i int) match.ID { return match.ID(s.ids.At(i)) }

// NoteSeen remembers, for LackedByCopies, that the log has a registered event. The log's Mode must Remember.
func (l *Log) NoteSeen(id match.ID, stream event.Stream) {
	l.newMatches = append(l.newMatches, logMatch{id, l.index.labels.add(&trail.Entry{Stream: stream})})
}

// HasSeen reports whether NoteSeen was told of an event. It can be called once the log is read.
func (l *Log) HasSeen(id match.ID) bool {
	_, found := sort.Find(l.matches.len(), func(i int) int { return cmp.Compare(id, l.matches.id(i)) })
	return found
}

// A Copy is a log to compare with the others.
type Copy struct {
	*Log
	// Registered says that a trusted run read these very events, so the log lacks nothing as a copy.
	Registered bool
}

// LackedByCopies finds the events that one log has and a copy of it lacks, and gives the index of that copy.
//
// A log covers, for each host and source, the time from its first event to its
// last. It is a copy of another for each server of which they share an event: two
// hosts' bare logs cover the same time, and share none. An event from a later run
// than any that the copy has may have been indexed after the copy was made.
func (x *Index) LackedByCopies(logs []Copy) map[match.ID]int {
	c := copies{Index: x, seenBy: make([]uint8, x.Len()), named: map[match.ID]event.Stream{}}
	for _, l := range logs {
		for i := range l.matches.len() {
			id := l.matches.id(i)
			c.seenBy[id] = min(c.seenBy[id]+1, 2)
		}
	}
	for _, l := range logs {
		c.noteStreams(l.Log)
	}
	lacked := map[match.ID]int{}
	for i, l := range logs {
		if l.Registered {
			continue
		}
		for _, id := range c.lackedBy(l.Log) {
			lacked[id] = i
		}
	}
	return lacked
}

type copies struct {
	*Index
	seenBy []uint8                   // how many logs have each event, up to two
	named  map[match.ID]event.Stream // the host and source that a log gives an event, if the trail has none
}

// eachMatch calls use with each of a log's matches, in order.
func (c *copies) eachMatch(l *Log, use func(*Block, Row, logMatch)) {
	all := &l.matches
	for i := 0; i < all.len(); {
		b := c.BlockOf(all.id(i))
		for row := range c.Rows(b) {
			for ; i < all.len() && slices.Contains(row.Events[:], all.id(i)); i++ {
				use(b, row, logMatch{all.id(i), uint32(all.labels.At(i))})
			}
		}
	}
}

func (c *copies) noteStreams(l *Log) {
	c.eachMatch(l, func(_ *Block, row Row, s logMatch) {
		if stream := c.labels.at(s.label).Stream; row.Stream == (event.Stream{}) && stream != row.Stream {
			c.named[s.id] = stream
		}
	})
}

func (c *copies) streamOf(row Row, id match.ID) event.Stream { return cmp.Or(row.Stream, c.named[id]) }

func (c *copies) lackedBy(l *Log) (lacked []match.ID) {
	type serverKey struct {
		event.Stream
		server string
	}
	covers, shares, lastRun := map[event.Stream]event.Span{}, map[serverKey]bool{}, 0
	var whole event.Span
	c.eachMatch(l, func(b *Block, row Row, s logMatch) {
		if l.IsAmbiguous(s.id) {
			return
		}
		stream := c.streamOf(row, s.id)
		span := covers[stream]
		span.Add(c.Time(s.id))
		whole.Join(span)
		covers[stream], lastRun = span, max(lastRun, b.Run().Number)
		if c.seenBy[s.id] > 1 {
			shares[serverKey{stream, row.Server}] = true
		}
	})
	for _, b := range c.Blocks {
		if len(shares) == 0 || b.Run().Number > lastRun || !b.Span.Overlaps(whole) {
			continue
		}
		for row := range c.Rows(b) {
			for _, id := range row.Events {
				if id == match.None || c.seenBy[id] == 0 || l.HasSeen(id) || l.IsAmbiguous(id) {
					continue
				}
				if stream := c.streamOf(row, id); shares[serverKey{stream, row.Server}] && covers[stream].Surrounds(c.Time(id)) {
					lacked = append(lacked, id)
				}
			}
		}
	}
	return lacked
}
