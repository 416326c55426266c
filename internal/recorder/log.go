package recorder

import (
	"crypto/rand"
	"errors"
	"sync"
	"time"
)

const (
	maxContent    = 128 << 20 // bytes of waiting calls past which large messages leave only their hashes
	maxQueued     = 160 << 20 // and past which calls are dropped
	largeMessage  = 4 << 10
	callOverhead  = 512
	batchBytes    = 256 << 10
	retryInterval = time.Second // also between warnings, and between syncs
	closePatience = time.Second // how long a stalled file or a stalled warning may delay the exit
)

var errStalled = errors.New("writing to it has stalled")

// A log writes finished calls from a goroutine of its own, and counts those it loses.
type log struct {
	Options
	session string
	file    logFile
	noted   int64 // the dropped calls that the file mentions

	wake, wrote, trouble chan struct{} // each holds at most one signal
	closing, closed      chan struct{}

	mu      sync.Mutex
	queue   []*call // a call leaves it once it is written or dropped
	queued  int
	dropped int64
	warned  int64 // those of dropped that standard error mentions
	cause   error
}

func openLog(o Options) *log {
	l := &log{
		Options: o, session: rand.Text(), file: logFile{path: o.Log},
		wake: make(chan struct{}, 1), wrote: make(chan struct{}, 1), trouble: make(chan struct{}, 1),
		closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go l.writeLoop()
	go l.warnLoop()
	return l
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (c *call) weight() int {
	return callOverhead + len(c.request.text) + len(c.request.outline) + len(c.response.text) + len(c.response.outline)
}

// add never waits for the file.
func (l *log) add(c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range []*message{&c.response, &c.request} {
		if l.queued+c.weight() > maxContent && len(m.text) > largeMessage {
			m.omit()
		}
	}
	if l.queued+c.weight() > maxQueued {
		l.drop(1, errStalled)
		return
	}
	l.queue, l.queued = append(l.queue, c), l.queued+c.weight()
	nudge(l.wake)
}

// drop needs l.mu.
func (l *log) drop(n int, cause error) {
	l.dropped, l.cause = l.dropped+int64(n), cause
	nudge(l.trouble)
}

func (l *log) writeLoop() {
	defer close(l.closed)
	defer l.file.close()
	if err := l.file.open(); err != nil {
		go l.Warnf("trailctl record: cannot write the log: %v; calls go on, and are not recorded until it can be written", err)
	}
	var buffer line
	var later <-chan time.Time // nil while there is nothing to sync or retry
	for last := false; !last; {
		select {
		case <-l.wake:
		case <-later:
			later = nil
			l.file.sync()
		case <-l.closing:
			last = true
		}
		unfinished := l.noteDrops()
		for l.writeBatch(&buffer) {
			l.noteDrops()
			unfinished = true
		}
		if unfinished && later == nil {
			later = time.After(retryInterval)
		}
	}
}

// writeBatch takes some calls off the queue, and reports whether there were any.
func (l *log) writeBatch(buffer *line) bool {
	l.mu.Lock()
	batch := l.queue
	l.mu.Unlock()
	if len(batch) == 0 {
		return false
	}
	lines, n, weight := (*buffer)[:0], 0, 0
	for ; n < len(batch) && len(lines) < batchBytes; n++ {
		lines, weight = lines.call(batch[n], l.Options, l.session), weight+batch[n].weight()
	}
	if cap(lines) <= 4*batchBytes {
		*buffer = lines
	}
	written, err := l.file.append(lines)

	l.mu.Lock()
	defer l.mu.Unlock()
	clear(l.queue[:n])
	l.queue, l.queued = l.queue[n:], l.queued-weight
	if written < n {
		l.drop(n-written, err)
	}
	nudge(l.wrote)
	return true
}

// noteDrops tries to tell the file of dropped calls, and reports whether there were any.
func (l *log) noteDrops() bool {
	l.mu.Lock()
	n := l.dropped - l.noted
	l.mu.Unlock()
	if n == 0 {
		return false
	}
	if written, _ := l.file.append(line{}.dropped(n, l.Options)); written == 1 {
		l.noted += n
	}
	return true
}

func (l *log) warnLoop() {
	for {
		select {
		case <-l.trouble:
			l.warn()
			time.Sleep(retryInterval)
		case <-l.closing:
			return
		}
	}
}

func (l *log) warn() {
	l.mu.Lock()
	news, dropped, cause := l.dropped > l.warned, l.dropped, l.cause
	l.mu.Unlock()
	if news {
		l.Warnf("trailctl record: records dropped so far: %d; %s: %v", dropped, l.Log, cause)
		l.mu.Lock()
		l.warned = max(l.warned, dropped)
		l.mu.Unlock()
	}
}

// close queues the last calls, past any bound since they are in memory already,
// and waits for the queue to empty as long as it keeps moving.
func (l *log) close(last []*call) {
	l.mu.Lock()
	l.queue = append(l.queue, last...)
	l.mu.Unlock()
	close(l.closing)
	for waiting := true; waiting; {
		select {
		case <-l.wrote:
		case <-l.closed:
			waiting = false
		case <-time.After(closePatience + time.Duration(l.backlog()>>20)*closePatience/20):
			waiting = false
			l.abandon()
		}
	}
	said := make(chan struct{})
	go func() {
		defer close(said)
		l.warn()
	}()
	select {
	case <-said:
	case <-time.After(closePatience):
	}
}

// backlog returns the size of the next call to be written. A large one takes a while even on a sound disk.
func (l *log) backlog() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) == 0 {
		return 0
	}
	return l.queue[0].weight()
}

func (l *log) abandon() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) > 0 {
		l.drop(len(l.queue), errStalled)
	}
}
