package recorder

import (
	"crypto/rand"
	"sync/atomic"
	"time"

	"trailctl/ingest"
)

const (
	retryInterval = time.Second // also between warnings, and between syncs
	closeTimeout  = time.Second // how long a stalled file or a stalled warning may delay the exit

	// writePause lets calls that come in quick succession share a write, and spares each the waking of the writer.
	writePause = 5 * time.Millisecond
)

// A log writes a session's calls from a goroutine of its own.
type log struct {
	Options
	queue
	calls *session

	// Only the writer uses these.
	file   logFile
	buffer line
	latest stamp // of the last line in the file
	noted  int64 // the dropped lines that the file mentions

	warned atomic.Int64 // those that standard error mentions

	wrote           chan struct{} // holds at most one signal
	closing, closed chan struct{}
}

func openLog(o Options) *log {
	l := &log{
		Options: o, queue: queue{wake: make(chan struct{}, 1), lost: make(chan struct{}, 1)}, file: logFile{path: o.Log},
		latest: stamp{server: o.Server}, wrote: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	l.calls = newSession(l.begin, l.end)
	go l.writeLoop()
	go l.warnLoop()
	return l
}

func (l *log) writeLoop() {
	defer close(l.closed)
	defer l.file.close()
	if err := l.file.open(); err != nil {
		go l.Warnf("trailctl record: cannot write the log: %v; calls go on, and are not recorded until it can be written", err)
	}
	var syncOrRetry <-chan time.Time // nil while there is nothing to sync or retry
	longCallDue := time.NewTimer(longCall)
	for last := false; !last; {
		select {
		case <-l.wake:
		case <-longCallDue.C:
		case <-syncOrRetry:
			syncOrRetry = nil
			l.file.sync()
		case <-l.closing:
			last = true
		}
		unfinished := l.noteDrops()
		batch, wait := l.due()
		for ; len(batch) > 0; batch, wait = l.due() {
			l.write(batch)
			l.noteDrops()
			unfinished = true
		}
		if wait > 0 {
			longCallDue.Reset(wait)
		}
		if unfinished && syncOrRetry == nil {
			syncOrRetry = time.After(retryInterval)
		}
		if unfinished && !last {
			time.Sleep(writePause)
		}
	}
}

// next returns the stamp of the line after s.
func (s stamp) next(at time.Time) stamp {
	s.at, s.seq = at, s.seq+1
	if s.seq == 1 {
		s.session = ingest.NameSeries(at, rand.Text())
	}
	return s
}

// write numbers only the lines that reach the file, so a number that is missing there was removed.
func (l *log) write(batch []*entry) {
	lines, stamps, s := l.buffer[:0], make([]stamp, len(batch)), l.latest
	for i, e := range batch {
		switch c := e.call; {
		case e.end == nil:
			s = s.next(c.start)
			lines = lines.request(s, c)
		case c.name != "":
			s = s.next(e.end.at)
			lines = lines.response(s, c, e.end)
		default:
			s = s.next(c.start)
			lines = lines.whole(s, c, e.end)
		}
		stamps[i] = s
	}
	if cap(lines) <= 4*batchBytes {
		l.buffer = lines
	}
	written, err := l.file.append(lines)
	for i, e := range batch[:written] {
		l.latest = stamps[i]
		if e.end == nil {
			e.call.name = l.latest.name()
		}
	}
	l.done(batch, written, err)
	notify(l.wrote)
}

// noteDrops tries to tell the file of dropped lines, and reports whether there were any.
func (l *log) noteDrops() bool {
	dropped, _ := l.losses()
	if dropped == l.noted {
		return false
	}
	s := l.latest.next(time.Now())
	if written, _ := l.file.append(line{}.dropped(s, dropped-l.noted)); written == 1 {
		l.latest, l.noted = s, dropped
	}
	return true
}

func (l *log) warnLoop() {
	for {
		select {
		case <-l.lost:
			l.warn()
			time.Sleep(retryInterval)
		case <-l.closing:
			return
		}
	}
}

func (l *log) warn() {
	if dropped, cause := l.losses(); dropped > l.warned.Load() {
		l.Warnf("trailctl record: records dropped so far: %d; %s: %v", dropped, l.Log, cause)
		l.warned.Store(dropped)
	}
}

// close ends the calls that are still running, and waits for the queue to empty as long as it keeps moving.
func (l *log) close(reason string) {
	l.removeLimit()
	l.calls.endAll(unknown(reason))
	close(l.closing)
	for waiting := true; waiting; {
		select {
		case <-l.wrote:
		case <-l.closed:
			waiting = false
		case <-time.After(closeTimeout + time.Duration(l.nextSize()>>20)*closeTimeout/20):
			waiting = false
			l.abandon()
		}
	}
	warnOrGiveUp(l.warn)
}

// warnOrGiveUp keeps a blocked standard error from delaying the exit for long.
func warnOrGiveUp(warn func()) {
	said := make(chan struct{})
	go func() {
		defer close(said)
		warn()
	}()
	select {
	case <-said:
	case <-time.After(closeTimeout):
	}
}
