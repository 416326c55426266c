package register

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"trailctl/internal/lemma"
	"trailctl/internal/registry"
	"trailctl/internal/vault"
)

// saveInterval bounds the work that a kill makes the next Run repeat.
const saveInterval = time.Second

var errOtherRoot = errors.New("HTTP 409 Conflict: the registry does not show our root under the docHash")

// An upload sends a document per call. It runs under the vault's upload lock.
type upload struct {
	*job
	total int64

	mu          sync.Mutex
	ledger      *ledger
	unsaved     bool
	rejected    int64
	failed      int64
	lastFailure error
}

func (j *job) sendCalls(ctx context.Context) error {
	// Look before taking the lock: with nothing to send, another upload is no reason for a partial result.
	if _, owed, err := j.owedCalls(); err != nil || len(owed) == 0 {
		return err
	}
	unlock, err := j.vault.LockUpload()
	if errors.Is(err, vault.ErrBusy) {
		j.reasonf("another upload is running, so the calls are left pending for trailctl register or the next backfill")
		return nil
	} else if err != nil {
		return err
	}
	defer unlock()

	u := &upload{job: j, unsaved: true}
	var owed spans
	if u.ledger, owed, err = j.owedCalls(); err != nil {
		return err
	}
	if u.ledger.Through, err = j.mark(); err != nil {
		return err
	}
	u.total = owed.count()
	var damage error
	done := make(chan struct{})
	saving, ctx := errgroup.WithContext(ctx)
	saving.Go(func() error { return u.keepSaving(done) })
	err = u.send(ctx, owed, func(err error) { damage = cmp.Or(damage, err) })
	close(done)
	if u.rejected > 0 {
		j.reasonf("the registry rejected %d of the calls; their checkpoints still protect them", u.rejected)
	}
	if u.failed > 0 {
		j.reasonf("%d of the calls kept failing and are left pending: %v", u.failed, u.lastFailure)
	}
	return cmp.Or(saving.Wait(), damage, err)
}

// owedCalls reads the ledger, drops from it what is to be sent again, and returns
// the pending calls of the runs whose checkpoints are confirmed.
func (j *job) owedCalls() (*ledger, spans, error) {
	l, err := readLedger(j.vault, j.last)
	if err == nil && j.lostFrom > 0 {
		err = l.truncate(j.vault, j.lostFrom-1)
	}
	if j.RetryRejected {
		l.Rejected = nil
	}
	owed, pendingErr := l.pending(j.vault, j.confirmed)
	return l, owed, cmp.Or(err, pendingErr)
}

func (u *upload) send(ctx context.Context, owed spans, unreadable func(error)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(u.registry.Concurrency())
	size, send := 1, func(b batch) error { return u.sendOne(ctx, b.documents[0]) }
	if file, ok := u.registry.(*registry.File); ok {
		size, send = registry.BatchSize, func(b batch) error { return file.RegisterAll(ctx, b.documents) }
	}
	var stopped error
	for b := range u.batches(owed, size, unreadable, u.skipErased) {
		if stopped = ctx.Err(); stopped != nil {
			break
		}
		group.Go(func() error { return u.record(ctx, b, send(b)) })
	}
	if err := group.Wait(); err != nil || stopped == nil {
		return err
	}
	return registryError{stopped}
}

// sendOne takes a conflict for success if the registry holds the same root.
func (u *upload) sendOne(ctx context.Context, d lemma.Document) error {
	if err := u.registry.Register(ctx, d); !registry.Conflict(err) {
		return err
	}
	entry, err := u.registry.Lookup(ctx, d.DocHash)
	if err == nil && entry.Root != d.Root {
		return errOtherRoot
	}
	return err
}

// skipErased notes that a call needs no document.
func (u *upload) skipErased(number int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ledger.Registered.add(single(number))
	u.unsaved = true
}

// record enters the registry's answer for a batch. Its error ends the upload.
func (u *upload) record(ctx context.Context, b batch, answer error) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case answer == nil:
		for _, number := range b.numbers {
			u.ledger.Registered.add(single(number))
		}
		u.result.Calls += int64(len(b.numbers))
	case registry.Rejected(answer) || errors.Is(answer, errOtherRoot):
		u.ledger.reject(b.numbers[0], b.documents[0].DocHash, answer.Error())
		u.rejected++
	case u.result.Rehearsal || ctx.Err() != nil || registry.Denied(answer) || errors.Is(answer, ErrUnreachable):
		return u.fromRegistry(ctx, answer)
	default:
		u.failed++
		u.lastFailure = answer
	}
	if u.Progress != nil {
		u.Progress(u.result.Calls+u.rejected+u.failed, u.total)
	}
	u.unsaved = true
	return nil
}

// keepSaving saves the ledger until done is closed, and once more then.
func (u *upload) keepSaving(done <-chan struct{}) error {
	for {
		select {
		case <-done:
			return u.save()
		case <-time.After(saveInterval):
			if err := u.save(); err != nil {
				return err
			}
		}
	}
}

// save writes a copy, so that a slow disk holds up no request.
func (u *upload) save() error {
	u.mu.Lock()
	l, changed := u.ledger.clone(), u.unsaved
	u.unsaved = false
	u.mu.Unlock()
	if !changed {
		return nil
	}
	return vault.WriteState(u.vault, callState, l)
}
