package register

import (
	"context"
	"errors"
	"fmt"
	"time"

	"trailctl/commit"
	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/trail"
	"trailctl/internal/vault"
)

const (
	checkpointState   = "checkpoints.json"
	checkpointSubject = "trailctl-checkpoint"

	// A write may take a moment to show. It is read back this often, at doubling intervals.
	readBacks     = 5
	readBackDelay = 200 * time.Millisecond
)

// A mark names a checkpoint by its root, so that a state file cannot be taken
// for that of other runs with the same numbers.
type mark struct {
	Checkpoint commit.Hash `json:"checkpoint"`
	Number     int         `json:"number,omitzero"` // where to look for it
}

// runIn returns the number of the marked run, or 0 if the vault has no such run.
func (m mark) runIn(v *vault.Folder) int {
	_, _ = v.Run(m.Number) // this makes it one of the Parts; if it cannot be read, it is not found
	for _, p := range v.Parts() {
		if p.Root == m.Checkpoint {
			return p.Last
		}
	}
	return 0
}

// mark names the last confirmed checkpoint.
func (j *job) mark() (mark, error) {
	run, err := j.vault.Run(j.confirmed)
	if run == nil {
		return mark{}, err
	}
	return mark{run.Checkpoint.Root, run.Number}, nil
}

// findConfirmed finds how far the registry has come along the vault's chain.
func (j *job) findConfirmed(ctx context.Context) error {
	if err := j.checkNotRolledBack(ctx); err != nil {
		return err
	}
	held, err := j.lastHeld(ctx)
	if err != nil {
		return err
	}
	if held < j.confirmed {
		j.lostFrom = held + 1
		j.reasonf("the registry no longer holds checkpoint %d, which it once confirmed; "+
			"what is sent again gets a new time of registration, so find out why it was lost", j.lostFrom)
	}
	j.confirmed = held
	return nil
}

// lastHeld returns the vault's last checkpoint that the registry holds, or 0. Each checkpoint has
// the root of the one before, so that one vouches for the rest. It is nearly always one of the last two.
func (j *job) lastHeld(ctx context.Context) (int, error) {
	if j.last == 0 {
		return 0, nil
	}
	if held, err := j.holds(ctx, j.last); held || err != nil {
		return j.last, err
	}
	return trail.Bisect(j.last-1, func(number int) (bool, error) { return j.holds(ctx, number) })
}

func (j *job) checkNotRolledBack(ctx context.Context) error {
	for {
		next := j.last + 1
		entry, found, err := j.lookupCheckpoint(ctx, next)
		if !found {
			return err
		}
		// Another process may have added that run since the vault was read.
		if err := j.refresh(); err != nil {
			return err
		}
		if j.last >= next {
			continue
		}
		return j.tamperingError(ErrRollback, fmt.Sprintf("it lacks checkpoint %d, which was registered at %s",
			next, entry.RegisteredAt.Format(time.RFC3339)))
	}
}

func (j *job) lookupCheckpoint(ctx context.Context, number int) (entry lemma.Entry, found bool, err error) {
	docHash, _ := j.vault.Settings.Trail.Locate(number)
	entry, err = j.registry.Lookup(ctx, docHash)
	if errors.Is(err, lemma.ErrNotFound) {
		return entry, false, nil
	}
	return entry, err == nil, j.fromRegistry(ctx, err)
}

// holds reports whether the registry has a run's checkpoint. Another root in its place is a fork.
func (j *job) holds(ctx context.Context, number int) (bool, error) {
	run, err := j.run(number)
	if err != nil {
		return false, err
	}
	entry, found, err := j.lookupCheckpoint(ctx, run.Number)
	if found && entry.Root != run.Checkpoint.Root {
		j.confirmed = min(j.confirmed, run.Number-1)
		return false, j.tamperingError(ErrFork, fmt.Sprintf("checkpoint %d was registered at %s with root %s, and the vault has %s",
			run.Number, entry.RegisteredAt.Format(time.RFC3339), entry.Root, run.Checkpoint.Root))
	}
	if found {
		j.registeredAt[run.Number] = entry.RegisteredAt
	}
	return found, err
}

// Prunable returns the last run that may be pruned, by the registry's times.
func (u Uploader) Prunable(ctx context.Context) (int, error) {
	j := u.newJob()
	var err error
	if j.registry, err = registry.Open(j.result.Registry, registry.Options{Rate: j.Rate, Timeout: j.timeout}); err != nil {
		return 0, err
	}
	return j.vault.Prunable(func(number int) (time.Time, error) {
		entry, _, err := j.lookupCheckpoint(ctx, number)
		return entry.RegisteredAt, err
	})
}

// unrecorded returns the latest checkpoints' times of registration that no manifest has yet.
// A few are enough to catch up, as each run adds only one checkpoint.
func (j *job) unrecorded(ctx context.Context) (found []trail.Registration, err error) {
	const most = 8
	recorded := map[int]bool{}
	for number := j.last; number > max(0, j.last-4*most) && len(found) < most; number-- {
		run, err := j.run(number)
		if err != nil {
			return nil, err
		}
		for _, r := range run.Manifest.Registered {
			recorded[r.Checkpoint] = true
		}
		if recorded[number] || number > j.confirmed {
			continue
		}
		if j.registeredAt[number].IsZero() {
			if held, err := j.holds(ctx, number); errors.Is(err, ErrFork) {
				return nil, err
			} else if !held {
				break // a later run can record it
			}
		}
		found = append(found, trail.Registration{Checkpoint: number, At: j.registeredAt[number].UTC()})
	}
	return found, nil
}

// sendCheckpoints takes no lock. Processes that overlap send the same documents
// in the same order, and the worst that a stale state file does is understate.
func (j *job) sendCheckpoints(ctx context.Context) error {
	if j.confirmed < j.last {
		if err := j.vault.Sync(); err != nil {
			return err
		}
	}
	var err error
	for err == nil && j.confirmed < j.last {
		if err = j.sendCheckpoint(ctx, j.confirmed+1); err == nil {
			j.confirmed++
			j.result.Checkpoints++
			if j.onConfirmed != nil {
				j.onConfirmed(trail.Registration{Checkpoint: j.confirmed, At: j.registeredAt[j.confirmed].UTC()})
			}
		}
	}
	latest, markErr := j.mark()
	if saved, unreadable := vault.ReadState[mark](j.vault, checkpointState); markErr == nil && (unreadable != nil || saved != latest) {
		if saveErr := vault.WriteState(j.vault, checkpointState, latest); saveErr != nil && !errors.Is(err, ErrFork) {
			return saveErr
		}
	}
	return err
}

func (j *job) sendCheckpoint(ctx context.Context, number int) error {
	run, err := j.run(number)
	if err != nil {
		return err
	}
	document := lemma.Document{
		Root: run.Checkpoint.Root, Issuer: j.vault.Settings.Issuer, Subject: checkpointSubject, ChainID: run.Manifest.ChainID,
	}
	document.DocHash, document.CID = j.vault.Settings.Trail.Locate(run.Number)
	if signature := run.Checkpoint.Signature; signature != nil {
		document.Signature = signature.String()
	}
	if err := j.registry.Register(ctx, document); err != nil && !registry.Conflict(err) {
		return j.fromRegistry(ctx, fmt.Errorf("checkpoint %d was not registered: %w", run.Number, err))
	}
	var delay time.Duration
	for range readBacks {
		if err := registry.Sleep(ctx, delay); err != nil {
			return registryError{err}
		}
		delay = max(2*delay, readBackDelay)
		if found, err := j.holds(ctx, number); found || err != nil {
			return err
		}
	}
	return registryError{fmt.Errorf("the registry took checkpoint %d, but does not show it", run.Number)}
}
