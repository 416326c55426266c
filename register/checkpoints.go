package register

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
}

// place returns the number of the marked run, or 0 if it is none of runs.
func (m mark) place(runs []*vault.Run) int {
	return 1 + slices.IndexFunc(runs, func(r *vault.Run) bool { return r.Checkpoint.Root == m.Checkpoint })
}

// mark names the last confirmed checkpoint.
func (j *job) mark() mark {
	if j.confirmed == 0 {
		return mark{}
	}
	return mark{j.runs[j.confirmed-1].Checkpoint.Root}
}

// locate finds how far the registry has come along the vault's chain.
func (j *job) locate(ctx context.Context) error {
	if err := j.checkNotRolledBack(ctx); err != nil {
		return err
	}
	// Each checkpoint holds the root of the one before, so the highest vouches for the rest.
	highest := len(j.runs)
	for ; highest > 0; highest-- {
		if found, err := j.holds(ctx, j.runs[highest-1]); err != nil {
			return err
		} else if found {
			break
		}
	}
	if highest < j.confirmed {
		j.lostFrom = highest + 1
		j.reasonf("the registry no longer holds checkpoint %d, which it once confirmed; "+
			"what is sent again gets a new time of registration, so find out why it was lost", j.lostFrom)
	}
	j.confirmed = highest
	return nil
}

func (j *job) checkNotRolledBack(ctx context.Context) error {
	for {
		next := len(j.runs) + 1
		entry, found, err := j.lookupCheckpoint(ctx, next)
		if !found {
			return err
		}
		// Another process may have added that run since the vault was read.
		if err := j.refresh(); err != nil {
			return err
		}
		if len(j.runs) >= next {
			continue
		}
		return j.breach(ErrRollback, fmt.Sprintf("it lacks checkpoint %d, which was registered at %s",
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
func (j *job) holds(ctx context.Context, run *vault.Run) (bool, error) {
	entry, found, err := j.lookupCheckpoint(ctx, run.Number)
	if found && entry.Root != run.Checkpoint.Root {
		j.confirmed = min(j.confirmed, run.Number-1)
		return false, j.breach(ErrFork, fmt.Sprintf("checkpoint %d was registered at %s with root %s, and the vault has %s",
			run.Number, entry.RegisteredAt.Format(time.RFC3339), entry.Root, run.Checkpoint.Root))
	}
	if found {
		j.registeredAt[run.Number] = entry.RegisteredAt
	}
	return found, err
}

// unrecorded returns when the latest confirmed checkpoints were registered, of
// those that no manifest says it for. A few are enough, as each run adds only one.
func (j *job) unrecorded(ctx context.Context) (found []trail.Registration, err error) {
	const most = 8
	recorded := map[int]bool{}
	for _, run := range j.runs {
		for _, r := range run.Manifest.Registered {
			recorded[r.Checkpoint] = true
		}
	}
	for number := j.confirmed; number > 0 && len(found) < most; number-- {
		if recorded[number] {
			continue
		}
		if j.registeredAt[number].IsZero() {
			if held, err := j.holds(ctx, j.runs[number-1]); errors.Is(err, ErrFork) {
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
	if j.confirmed < len(j.runs) {
		if err := j.vault.Sync(); err != nil {
			return err
		}
	}
	var err error
	for err == nil && j.confirmed < len(j.runs) {
		if err = j.sendCheckpoint(ctx, j.runs[j.confirmed]); err == nil {
			j.confirmed++
			j.result.Checkpoints++
		}
	}
	if saved, unreadable := vault.ReadState[mark](j.vault, checkpointState); unreadable != nil || saved != j.mark() {
		if saveErr := vault.WriteState(j.vault, checkpointState, j.mark()); saveErr != nil && !errors.Is(err, ErrFork) {
			return saveErr
		}
	}
	return err
}

func (j *job) sendCheckpoint(ctx context.Context, run *vault.Run) error {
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
	for attempt := range readBacks {
		if err := registry.Sleep(ctx, readBackDelay*(1<<attempt>>1)); err != nil {
			return registryError{err}
		}
		if found, err := j.holds(ctx, run); found || err != nil {
			return err
		}
	}
	return registryError{fmt.Errorf("the registry took checkpoint %d, but does not show it", run.Number)}
}
