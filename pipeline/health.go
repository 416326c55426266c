package pipeline

import (
	"cmp"
	"fmt"
	"slices"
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
	keeping
	tasks
)

func (t task) String() string {
	return [...]string{"reading logs", "pulling from Splunk", "storing", "registering", "replicating", "folding the journal"}[t]
}

// A monitor gathers a follow's Health from its goroutines.
type monitor struct {
	say      func(string)
	patience time.Duration

	mu      sync.Mutex
	now     Health
	total   trail.Summary
	since   [tasks]time.Time // each has been behind; zero if it is not
	failure [tasks]string
	told    [tasks]time.Time
	owed    []owedRuns // to the registry
}

// owedRuns are the runs up to one, whose events were first seen at some time.
type owedRuns struct {
	last int
	seen time.Time
}

func (m *monitor) with(change func(*Health)) {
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
	if h.Servers, since[registering] = serversOf(m.total), (time.Time{}); len(m.owed) > 0 {
		since[registering] = m.owed[0].seen
	}
	for t, began := range since[:keeping] {
		if began.IsZero() {
			continue
		}
		if task(t) != replicating {
			h.Unprotected = max(h.Unprotected, time.Since(began))
		}
		if time.Since(began) > m.patience {
			h.Stalled = append(h.Stalled, task(t).String())
		}
	}
	return h
}

// report notes how a task went. It says so when that changes, and no more than once a minute while it fails.
func (m *monitor) report(t task, err error) {
	var sentence string
	m.with(func(*Health) {
		switch {
		case err == nil && m.failure[t] != "":
			sentence, m.told[t] = fmt.Sprintf("%s works again", t), time.Time{}
		case err != nil && m.failure[t] != err.Error() && time.Since(m.told[t]) > time.Minute:
			sentence, m.told[t] = fmt.Sprintf("%s failed, and is tried again: %v", t, err), time.Now()
		}
		if err == nil {
			m.failure[t], m.since[t] = "", time.Time{}
		} else if m.failure[t] = err.Error(); m.since[t].IsZero() {
			m.since[t] = time.Now()
		}
	})
	if sentence != "" {
		m.tell(sentence)
	}
}

func (m *monitor) begin(id trail.ID, total trail.Summary) {
	m.with(func(h *Health) { m.total, h.Trail, h.Checkpoint = total, string(id), total.Last })
}

// behind notes that a task has work, unless it has had some for longer.
func (m *monitor) behind(t task) {
	m.with(func(*Health) {
		if m.since[t].IsZero() {
			m.since[t] = time.Now()
		}
	})
}

func (m *monitor) noteSetAside(folders []string) {
	for _, folder := range folders {
		m.tell(fmt.Sprintf("found a run that was never finished, and set it aside in %s; its lines are read again", folder))
	}
}

func (m *monitor) noteLogs(logs *tail.Set) {
	notes := logs.Notes()
	m.with(func(h *Health) {
		h.Logs = logs.Len()
		h.FailingLogs, m.since[reading] = logs.Failing()
		h.Cuts += int64(len(slices.DeleteFunc(slices.Clone(notes), func(n tail.Note) bool { return !n.Cut })))
	})
	for _, note := range notes {
		m.tell("warning: " + note.Text)
	}
}

func (m *monitor) noteDoubts(doubts []string) {
	m.with(func(h *Health) { h.Doubts += int64(len(doubts)) })
	for _, doubt := range doubts {
		m.tell("incomplete: " + doubt)
	}
}

// noteRun counts a run that was stored, by any command.
func (m *monitor) noteRun(run trail.Summary, own bool) {
	m.with(func(h *Health) {
		m.total.Join(&run)
		if h.Checkpoint = run.Last; own {
			h.Runs, h.Added, h.Others = h.Runs+1, h.Added+run.Entries[event.Call], h.Others+run.Entries[event.Other]
			h.SecondVersions += run.Entries[event.SecondVersion]
		}
		h.PendingCheckpoints, h.PendingCalls = h.PendingCheckpoints+1, h.PendingCalls+run.Documents
		m.owed = append(m.owed, owedRuns{run.Last, cmp.Or(m.since[storing], time.Now())})
	})
}

func (m *monitor) owe(last int, seen time.Time) {
	m.with(func(*Health) { m.owed = append(m.owed, owedRuns{last, seen}) })
}

func (m *monitor) noteRegistered(checkpoint int) {
	m.with(func(h *Health) {
		for len(m.owed) > 0 && m.owed[0].last <= checkpoint {
			m.owed = m.owed[1:]
		}
		h.PendingCheckpoints = max(0, h.Checkpoint-checkpoint)
	})
}

func (m *monitor) noteUpload(r register.Result) {
	m.noteRegistered(r.Registered)
	m.with(func(h *Health) { h.PendingCalls, h.Rejected = r.PendingCalls, r.Rejected })
}
