package pipeline

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/tail"
	"trailctl/internal/trail"
	"trailctl/register"
)

// Health says how far a follow has come. Of the logs' text it has only the servers' names.
type Health struct {
	Trail      string `json:"trail"`
	Rehearsal  bool   `json:"rehearsal"`  // the registry is a local file
	Checkpoint int    `json:"checkpoint"` // the last that is stored

	// These count from the start of the follow.
	Runs           int64 `json:"runs"`
	Added          int64 `json:"calls_added"`
	Others         int64 `json:"other_events_added"`
	SecondVersions int64 `json:"second_versions"`
	Cuts           int64 `json:"logs_cut"` // or rewritten
	Doubts         int64 `json:"doubts"`   // times that something was logged and never read

	Logs        int `json:"logs"`
	FailingLogs int `json:"failing_logs"`

	PendingCheckpoints int   `json:"pending_checkpoints"`
	PendingCalls       int64 `json:"pending_calls"`
	PendingReplica     int   `json:"pending_replica"` // runs
	Rejected           int64 `json:"rejected"`

	// Unprotected is how long the oldest event that was seen, and that no registered checkpoint has, has waited.
	Unprotected time.Duration `json:"-"`
	// Stalled names what has not been done for several intervals.
	Stalled []string `json:"stalled"`

	Servers []Server `json:"servers"` // of the whole trail
}

// IsDone reports whether all that was logged is stored, registered and replicated.
func (h *Health) IsDone() bool {
	return h.Unprotected == 0 && h.Doubts+h.PendingCalls == 0 && h.PendingReplica == 0
}

// A task is a part of a follow's work that can fail by itself.
type task int

const (
	reading task = iota
	pulling
	storing
	registering
	replicating
	maintaining
	tasks
)

func (t task) String() string {
	return [...]string{"reading logs", "pulling from Splunk", "storing", "registering", "replicating", "folding the journal"}[t]
}

// A monitor gathers a follow's Health from its goroutines.
type monitor struct {
	say        func(string)
	stallAfter time.Duration

	mu      sync.Mutex
	now     Health
	total   trail.Summary
	since   [tasks]time.Time // when each fell behind; zero if it is not behind
	failure [tasks]string
	told    [tasks]time.Time // when its failure was last reported
	owed    []owedRuns       // to the registry
}

// owedRuns are unregistered runs: the number of the last, and when their first event was seen.
type owedRuns struct {
	last int
	seen time.Time
}

func (m *monitor) update(change func(*Health)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.now)
}

func (m *monitor) tell(sentence string) {
	if m.say != nil {
		m.say(sentence)
	}
}

func (m *monitor) health() Health {
	m.mu.Lock()
	defer m.mu.Unlock()
	h, since := m.now, m.since
	h.Servers = serversOf(m.total)
	since[registering] = time.Time{} // only an unregistered checkpoint counts, not a call's document
	if len(m.owed) > 0 {
		since[registering] = m.owed[0].seen
	}
	for t, began := range since[:maintaining] {
		if began.IsZero() {
			continue
		}
		if task(t) != replicating {
			h.Unprotected = max(h.Unprotected, time.Since(began))
		}
		if time.Since(began) > m.stallAfter {
			h.Stalled = append(h.Stalled, task(t).String())
		}
	}
	return h
}

// report notes how a task went. It says so when that changes, and no more than once a minute while it fails.
func (m *monitor) report(t task, err error) {
	var sentence string
	m.update(func(*Health) {
		switch {
		case err == nil && m.failure[t] != "":
			sentence, m.told[t] = fmt.Sprintf("%s works again", t), time.Time{}
		case err != nil && m.failure[t] != err.Error() && time.Since(m.told[t]) > time.Minute:
			sentence, m.told[t] = fmt.Sprintf("%s failed, and is tried again: %v", t, err), time.Now()
		}
		if err == nil {
			m.failure[t], m.since[t] = "", time.Time{}
		} else {
			m.failure[t], m.since[t] = err.Error(), cmp.Or(m.since[t], time.Now())
		}
	})
	if sentence != "" {
		m.tell(sentence)
	}
}

func (m *monitor) begin(id trail.ID, total trail.Summary) {
	m.update(func(h *Health) { m.total, h.Trail, h.Checkpoint = total, string(id), total.Last })
}

// noteBehind notes when a task began to have work. An earlier time stands.
func (m *monitor) noteBehind(t task) {
	m.update(func(*Health) { m.since[t] = cmp.Or(m.since[t], time.Now()) })
}

func (m *monitor) noteSetAside(folders []string) {
	for _, folder := range folders {
		m.tell(fmt.Sprintf("found a run that was never finished, and set it aside in %s; its lines are read again", folder))
	}
}

func (m *monitor) noteLogs(logs *tail.Set) {
	notes := logs.Notes()
	m.update(func(h *Health) {
		h.Logs = logs.Len()
		h.FailingLogs, m.since[reading] = logs.Failing()
		for _, note := range notes {
			if note.Cut {
				h.Cuts++
			}
		}
	})
	for _, note := range notes {
		m.tell("warning: " + note.Text)
	}
}

func (m *monitor) noteDoubts(doubts []string) {
	m.update(func(h *Health) { h.Doubts += int64(len(doubts)) })
	for _, doubt := range doubts {
		m.tell("incomplete: " + doubt)
	}
}

// noteRun counts a run that was stored, by any command.
func (m *monitor) noteRun(run trail.Summary, own bool) {
	m.update(func(h *Health) {
		m.total.Join(&run)
		h.Checkpoint = run.Last
		if own {
			h.Runs++
			h.Added += run.Entries[event.Call]
			h.Others += run.Entries[event.Other]
			h.SecondVersions += run.Entries[event.SecondVersion]
		}
		h.PendingCheckpoints++
		h.PendingCalls += run.Documents
		m.owed = append(m.owed, owedRuns{run.Last, cmp.Or(m.since[storing], time.Now())})
	})
}

func (m *monitor) noteOwed(last int, seen time.Time) {
	m.update(func(*Health) { m.owed = append(m.owed, owedRuns{last, seen}) })
}

func (m *monitor) noteRegistered(checkpoint int) {
	m.update(func(h *Health) {
		for len(m.owed) > 0 && m.owed[0].last <= checkpoint {
			m.owed = m.owed[1:]
		}
		h.PendingCheckpoints = max(0, h.Checkpoint-checkpoint)
	})
}

func (m *monitor) noteUpload(r register.Result) {
	m.noteRegistered(r.Registered)
	m.update(func(h *Health) { h.PendingCalls, h.Rejected, h.Rehearsal = r.PendingCalls, r.Rejected, r.Rehearsal })
}
