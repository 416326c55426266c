package register

import (
	"cmp"
	"context"
	"errors"
	"math"

	"trailctl/internal/lemma"
	"trailctl/internal/vault"
)

// Resume works out from the registry how far the upload had come, for a vault that has lost its state.
// It registers nothing. Calls are sent in order, so it bisects for the first that the registry lacks, and then
// asks for each that could have been under way with that one. A call that had failed before those counts as sent.
func (u Uploader) Resume(ctx context.Context) error {
	j, err := u.start()
	if err == nil && j.registry == nil {
		j.registry, err = j.open()
	}
	if err != nil {
		return err
	}
	for j.confirmed = j.last; j.confirmed > 0; j.confirmed-- {
		if held, err := j.holds(ctx, j.confirmed); err != nil {
			return err
		} else if held {
			break
		}
	}
	l := &ledger{}
	if l.Through, err = j.mark(); err != nil {
		return err
	}
	owed, err := l.pending(j.vault, j.confirmed)
	if err == nil && len(owed) > 0 {
		l.Registered, err = j.sentOf(ctx, owed)
	}
	if err != nil {
		return err
	}
	return cmp.Or(vault.WriteState(j.vault, callState, l), vault.WriteState(j.vault, checkpointState, l.Through))
}

// sentOf returns the owed calls up to the first that the registry lacks.
func (j *job) sentOf(ctx context.Context, owed spans) (spans, error) {
	low, high := owed[0][0], owed[len(owed)-1][1]
	for at := high - 1; low < high; at = (low + high) / 2 {
		lacked, err := j.firstLacked(ctx, owed.without(spans{{0, at}}), 1)
		if err != nil {
			return nil, err
		} else if lacked == noneLacked {
			low = at + 1
		} else {
			high = at
		}
	}
	together := j.registry.Concurrency()
	lacked, err := j.firstLacked(ctx, owed.below(low).without(spans{{0, low - int64(together)}}), together)
	return owed.below(min(low, lacked)), err
}

// noneLacked is above the number of any call.
const noneLacked = math.MaxInt64

// firstLacked asks for the first few of some calls, and returns the first that the registry lacks, or noneLacked.
func (j *job) firstLacked(ctx context.Context, calls spans, few int) (_ int64, damage error) {
	for b := range j.batches(calls, few, func(err error) { damage = err }, func(int64) {}) {
		for i, document := range b.documents {
			if _, err := j.registry.Lookup(ctx, document.DocHash); errors.Is(err, lemma.ErrNotFound) {
				return b.numbers[i], damage
			} else if err != nil {
				return 0, err
			}
		}
		break
	}
	return noneLacked, damage
}
