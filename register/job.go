package register

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"trailctl/internal/registry"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

// A job is one piece of work on a vault.
type job struct {
	Options
	vault    *vault.Folder
	last     int // the vault's last run, when it was read
	registry registry.Registry

	yield       <-chan struct{}          // Uploader.Yield
	onConfirmed func(trail.Registration) // Uploader.Confirmed

	confirmed    int               // the last run whose checkpoint the registry is known to hold
	lostFrom     int               // the first run that the registry once confirmed and now lacks, or 0
	registeredAt map[int]time.Time // of the checkpoints that the registry has shown
	result       Result

	outageMemory time.Duration // zero for the registry's default
}

func (u Uploader) newJob() *job {
	o, v := u.Options, u.Folder
	o.Rate, o.MaxTime = cmp.Or(o.Rate, DefaultRate), cmp.Or(o.MaxTime, DefaultMaxTime)
	o.timeout, o.patience = cmp.Or(o.timeout, 10*time.Second), cmp.Or(o.patience, 15*time.Second)
	return &job{
		Options: o, vault: v, registry: u.Registry, yield: u.Yield, onConfirmed: u.Confirmed, registeredAt: map[int]time.Time{},
		result: Result{Registry: v.Registry(), Rehearsal: registry.IsFile(v.Registry())},
	}
}

// start returns a job that knows the vault's last run, and the last checkpoint that was confirmed before.
func (u Uploader) start() (*job, error) {
	j, v := u.newJob(), u.Folder
	// The state is read first, so that it names no run that is added meanwhile.
	// An unreadable state counts as none, since the registry can be asked again.
	state, _ := vault.ReadState[mark](v, checkpointState)
	if err := j.refresh(); err != nil {
		return nil, err
	}
	j.confirmed = state.runIn(v)
	return j, nil
}

// refresh takes in the runs that another process has added.
func (j *job) refresh() error {
	if err := j.vault.Refresh(); err != nil {
		return err
	}
	j.last = j.vault.Last()
	return j.vault.CheckChain()
}

// run returns a sound run, or an error.
func (j *job) run(number int) (*vault.Run, error) {
	run, err := j.vault.Run(number)
	if err == nil && (run == nil || run.Fault != nil) {
		err = cmp.Or(j.vault.CheckChain(), vault.ErrDamaged)
	}
	return run, err
}

func (j *job) open() (registry.Registry, error) {
	return registry.Open(j.result.Registry, registry.Options{
		APIKey: j.APIKey, Rate: j.Rate, Timeout: j.timeout, Patience: j.patience, MaxPause: j.checkpointTime(), OutageMemory: j.outageMemory,
	})
}

func (j *job) send(ctx context.Context) (err error) {
	if j.registry == nil {
		if j.registry, err = j.open(); err != nil {
			return err
		}
	}
	if err := j.registry.Writable(); err != nil {
		return err
	}
	forCheckpoints, cancel := context.WithTimeout(ctx, j.checkpointTime())
	defer cancel()
	forCalls, cancel := context.WithTimeout(ctx, j.MaxTime)
	defer cancel()

	if err := j.findConfirmed(forCheckpoints); err != nil {
		return err
	}
	j.announce()
	err = j.sendCheckpoints(forCheckpoints)
	if registry.Rejected(err) { // the registry is up, and may take the calls of earlier runs
		err = j.noteOrFail(ctx, err)
	}
	if err != nil {
		return err
	}
	if j.yield != nil {
		go func() {
			select {
			case <-j.yield:
				cancel()
			case <-forCalls.Done():
			}
		}()
	}
	if err = j.sendCalls(forCalls); errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return nil // it yielded to a new checkpoint
	}
	return err
}

// checkpointTime leaves a very short MaxTime room for the requests that one checkpoint takes.
func (j *job) checkpointTime() time.Duration { return max(j.MaxTime, 2*time.Second+j.timeFor(5)) }

func (j *job) timeFor(requests int64) time.Duration {
	return time.Duration(min(float64(requests)/j.Rate, 1e9) * float64(time.Second))
}

// announce tells Options.Plan what is owed.
func (j *job) announce() {
	if j.Plan == nil || j.result.Rehearsal {
		return
	}
	owed, _ := j.tally() // an unreadable state is reported once the checkpoints are safe
	documents := int64(owed.PendingCheckpoints) + owed.PendingCalls
	if j.RetryRejected {
		documents += owed.Rejected
	}
	if documents > 0 {
		j.Plan(documents, j.timeFor(documents+int64(owed.PendingCheckpoints))) // each checkpoint is read back too
	}
}

// tally completes the result with what is owed.
func (j *job) tally() (Result, error) {
	result := j.result
	result.Registered, result.PendingCheckpoints = j.confirmed, j.last-j.confirmed
	l, err := readLedger(j.vault, j.last)
	pending, pendingErr := l.pending(j.vault, j.last)
	result.PendingCalls = pending.count()
	for _, r := range l.Rejected {
		if n := r.Calls.count(); n > 0 {
			result.Rejected += n
			result.Rejections = append(result.Rejections, Rejection{Reason: r.Reason, Calls: n, DocHash: r.DocHash.String()})
		}
	}
	return result, cmp.Or(err, pendingErr)
}

func (j *job) reasonf(format string, args ...any) {
	j.result.Reasons = append(j.result.Reasons, fmt.Sprintf(format, args...))
}
