package recorder

import (
	"errors"
	"sync"
	"time"
)

const (
	maxContent   = 128 << 20 // bytes of waiting lines past which large messages leave only their hashes
	maxQueued    = 160 << 20 // and past which lines are dropped
	largeMessage = 4 << 10
	callOverhead = 512
	batchBytes   = 256 << 10

	// longCall is how long a call may run before its request gets a line of its own.
	longCall = time.Second
)

var errStalled = errors.New("writing to it has stalled")

// An entry is a line that is still to be written.
type entry struct {
	call   *call
	end    *ending // nil while the call runs
	weight int     // about how many bytes it holds
}

// A queue holds lines in the order of their times, and counts those that are lost.
// A call takes its place as it begins, and holds up later lines until it ends or
// has run for longCall. An export of any span of time then has no hole in its numbers.
//
// No method waits for the file.
type queue struct {
	wake, lost chan struct{} // each holds at most one signal

	mu        sync.Mutex
	entries   []*entry // an entry leaves once it is written or dropped
	weight    int      // about how many bytes it holds
	unlimited bool     // the recorder is ending, so nothing is refused
	dropped   int64
	cause     error
}

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (m *message) weight() int { return len(m.text) + len(m.outline) }

func (q *queue) begin(c *call) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c.start = time.Now()
	q.omitIfFull(&c.request)
	c.place = q.push(c) // with no room now, there may be some when it ends
}

func (q *queue) end(c *call, e ending) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e.at = time.Now()
	place := c.place
	if place == nil {
		place = q.push(c)
	}
	if place == nil {
		q.drop(1, errStalled)
		return
	}
	q.omitIfFull(&e.response)
	place.end = &e
	place.weight += e.response.weight()
	q.weight += e.response.weight()
	notify(q.wake)
}

// omitIfFull replaces a large message with its hash if the queue is nearly full. It needs q.mu.
func (q *queue) omitIfFull(m *message) {
	if q.weight+m.weight() > maxContent && len(m.text) > largeMessage {
		m.omit()
	}
}

// push returns nil if there is no room. It needs q.mu.
func (q *queue) push(c *call) *entry {
	e := &entry{call: c, weight: callOverhead + len(c.actor) + c.request.weight()}
	if q.weight+e.weight > maxQueued && !q.unlimited {
		return nil
	}
	q.entries, q.weight = append(q.entries, e), q.weight+e.weight
	notify(q.wake)
	return e
}

// drop needs q.mu.
func (q *queue) drop(n int, cause error) {
	if n > 0 {
		q.dropped, q.cause = q.dropped+int64(n), cause
		notify(q.lost)
	}
}

// due returns the next entries to write, which no longer change. If there are
// none because a call is running, it returns how long that may hold them up.
func (q *queue) due() (batch []*entry, wait time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := 0
	for weight := 0; n < len(q.entries) && weight < batchBytes; n++ {
		e := q.entries[n]
		wait = longCall - time.Since(e.call.start)
		if e.end == nil && wait > 0 {
			return q.entries[:n], wait
		}
		e.call.place, weight = nil, weight+e.weight
	}
	return q.entries[:n], 0
}

// done removes a batch, of which so many lines are in the file.
func (q *queue) done(batch []*entry, written int, cause error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, e := range batch {
		q.weight -= e.weight
		if i < written {
			e.call.request = message{} // a call that runs on need not keep it
		}
	}
	q.drop(countEnded(batch[written:]), cause)
	clear(batch)
	q.entries = q.entries[len(batch):]
}

// countEnded counts the entries whose calls have ended. Only those are lost if they are
// not written: a running call is queued again when it ends.
func countEnded(entries []*entry) (n int) {
	for _, e := range entries {
		if e.end != nil {
			n++
		}
	}
	return n
}

// losses returns how many lines were dropped, and why the latest was.
func (q *queue) losses() (int64, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.dropped, q.cause
}

// removeLimit lets every running call be queued at exit. They are in memory already.
func (q *queue) removeLimit() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unlimited = true
}

// nextSize returns the size of the next line. A large one takes a while even on a sound disk.
func (q *queue) nextSize() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.entries) == 0 {
		return 0
	}
	return q.entries[0].weight
}

// abandon counts all that is still queued as dropped.
func (q *queue) abandon() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.drop(countEnded(q.entries), errStalled)
}
