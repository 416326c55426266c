package reconcile

import (
	"bytes"
	"strings"

	"trailctl/ingest"
	"trailctl/internal/repeats"
	"trailctl/internal/trail"
)

// A stray is a call of the log with an event that the trail lacks.
type stray struct {
	links
	record   ingest.Record
	hints    trail.Hints
	events   *trail.Events // kept only to show changes
	input    uint32
	line     int64
	doubtful bool
	paired   bool
}

// links say how a call of the log touches the trail.
type links struct {
	unmatched [2]bool
	anchor    *entry // the registered event that its other half is
	cut       *entry // a registered event that was cut short, and that it begins with
}

// keptEventBytes bounds the memory that the strays' events take.
const keptEventBytes = 256 << 20

// A strayList collects strays. One that several inputs have is kept once.
type strayList struct {
	list       []*stray
	counts     *repeats.Counter // nil if there is one input
	names      map[string]string
	eventBytes int // the room left for events
}

func newStrayList(severalInputs, withEvents bool) strayList {
	l := strayList{names: map[string]string{}}
	if severalInputs {
		l.counts = repeats.NewCounter()
	}
	if withEvents {
		l.eventBytes = keptEventBytes
	}
	return l
}

func (l *strayList) add(call *ingest.Call, hints trail.Hints, left links, input uint32) {
	s := &stray{links: left, record: call.Record, hints: hints, input: input, line: call.Line(), doubtful: call.Doubtful}
	if !left.unmatched[trail.Request] {
		s.line = call.Response.Line
	}
	if l.counts != nil && l.counts.Meet(s.half().Event(call.Stream), input, false) {
		return
	}
	for _, name := range []*string{&s.record.Server, &s.record.Tool, &s.record.Actor} {
		*name = l.share(*name)
	}
	if events := trail.EventsOf(call); len(events[0])+len(events[1]) <= l.eventBytes {
		l.eventBytes -= len(events[0]) + len(events[1])
		s.events = &trail.Events{bytes.Clone(events[0]), bytes.Clone(events[1])}
	}
	l.list = append(l.list, s)
}

func (l *strayList) share(name string) string {
	shared, known := l.names[name]
	if !known {
		shared = strings.Clone(name)
		l.names[shared] = shared
	}
	return shared
}

// half returns the first of the stray's events that the trail lacks.
func (s *stray) half() trail.Half {
	halves := trail.Halves(&s.record, &s.hints)
	if s.unmatched[trail.Request] {
		return halves[trail.Request]
	}
	return halves[trail.Response]
}

// cutBySplunk reports whether the stray is unreadable and ends where Splunk
// cuts: at the last whole character before 10,000 bytes, or a multiple of that.
func (s *stray) cutBySplunk() bool {
	return s.hints.CutAt > 0 && (s.hints.CutAt+3)%10_000 <= 3
}
