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

// A sighting is a registered event that a log has, and where that log says that it was logged.
type sighting struct {
	id    match.ID
	label uint32
}

// sightings are those of a log that has ended, in order of their events.
type sightings struct{ ids, labels narrow.List }

func sightingsOf(all []sighting) (s sightings) {
	slices.SortFunc(all, func(a, b sighting) int { return cmp.Compare(a.id, b.id) })
	for _, one := range all {
		s.ids.Add(int64(one.id))
		s.labels.Add(int64(one.label))
	}
	return s
}

func (s *sightings) len() int          { return s.ids.Len() }
func (s *sightings) id(i int) match.ID { return match.ID(s.ids.At(i)) }

// Sight remembers, for LackedByCopies, that the log has a registered event. The log's Mode must Remember.
func (l *Log) Sight(id match.ID, stream event.Stream) {
	l.sighted = append(l.sighted, sighting{id, l.index.labels.add(&trail.Entry{Stream: stream})})
}

// Sighted reports whether Sight was told of an event. It can be called once the log is read.
func (l *Log) Sighted(id match.ID) bool {
	_, found := sort.Find(l.sightings.len(), func(i int) int { return cmp.Compare(id, l.sightings.id(i)) })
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
		for i := range l.sightings.len() {
			id := l.sightings.id(i)
			c.seenBy[id] = min(c.seenBy[id]+1, 2)
		}
	}
	for _, l := range logs {
		c.adoptStreams(l.Log)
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
	named  map[match.ID]event.Stream // a log's word for where an event was logged, if the trail has none
}

// eachSighting calls use with each of a log's sightings, in order.
func (c *copies) eachSighting(l *Log, use func(*Block, Row, sighting)) {
	all := &l.sightings
	for i := 0; i < all.len(); {
		b := c.BlockOf(all.id(i))
		for row := range c.Rows(b) {
			for ; i < all.len() && slices.Contains(row.Events[:], all.id(i)); i++ {
				use(b, row, sighting{all.id(i), uint32(all.labels.At(i))})
			}
		}
	}
}

func (c *copies) adoptStreams(l *Log) {
	c.eachSighting(l, func(_ *Block, row Row, s sighting) {
		if stream := c.labels.at(s.label).Stream; row.Stream == (event.Stream{}) && stream != row.Stream {
			c.named[s.id] = stream
		}
	})
}

func (c *copies) streamOf(row Row, id match.ID) event.Stream { return cmp.Or(row.Stream, c.named[id]) }

func (c *copies) lackedBy(l *Log) (lacked []match.ID) {
	type served struct {
		event.Stream
		server string
	}
	covers, shares, lastRun := map[event.Stream]event.Span{}, map[served]bool{}, 0
	var whole event.Span
	c.eachSighting(l, func(b *Block, row Row, s sighting) {
		if l.Doubts(s.id) {
			return
		}
		stream := c.streamOf(row, s.id)
		span := covers[stream]
		span.Add(c.Time(s.id))
		whole.Join(span)
		covers[stream], lastRun = span, max(lastRun, b.Run().Number)
		if c.seenBy[s.id] > 1 {
			shares[served{stream, row.Server}] = true
		}
	})
	for _, b := range c.Blocks {
		if len(shares) == 0 || b.Run().Number > lastRun || !b.Span.Overlaps(whole) {
			continue
		}
		for row := range c.Rows(b) {
			for _, id := range row.Events {
				if id == match.None || c.seenBy[id] == 0 || l.Sighted(id) || l.Doubts(id) {
					continue
				}
				if stream := c.streamOf(row, id); shares[served{stream, row.Server}] && covers[stream].Surrounds(c.Time(id)) {
					lacked = append(lacked, id)
				}
			}
		}
	}
	return lacked
}
