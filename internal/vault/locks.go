package vault

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gofrs/flock"
)

const (
	writeLock   = "backfill.lock"
	uploadLock  = "upload.lock"
	followLock  = "follow.lock"
	copyLock    = "copy.lock"
	replicaLock = "replica.lock"
)

// ErrBusy means that another process holds a lock.
var ErrBusy = errors.New("the vault is busy")

// LockWriting admits one backfill or order at a time. It fails with ErrBusy unless a follow is running,
// which holds the lock only while it makes a run: then it waits. Every lock ends with its process.
func (v *Folder) LockWriting(ctx context.Context) (unlock func(), err error) {
	for {
		unlock, err := v.lock(writeLock, "another backfill is writing to it; wait for that one to finish")
		if !errors.Is(err, ErrBusy) || !v.IsFollowed() {
			return unlock, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(lockPause):
		}
	}
}

const lockPause = 20 * time.Millisecond

// LockFollowing admits one follow at a time.
func (v *Folder) LockFollowing() (unlock func(), err error) {
	for range 10 { // IsFollowed holds the lock for a moment
		if unlock, err = v.lock(followLock, "another backfill --follow is running"); !errors.Is(err, ErrBusy) {
			break
		}
		time.Sleep(lockPause)
	}
	return unlock, err
}

// IsFollowed reports whether a follow is running on the vault's folder.
func (v *Vault) IsFollowed() bool {
	if v.onDisk == nil {
		return false
	}
	if _, err := v.onDisk.dir.Lstat(followLock); err != nil {
		return false
	}
	unlock, err := v.Folder().lock(followLock, "")
	if err == nil {
		unlock()
	}
	return errors.Is(err, ErrBusy)
}

// lockCopying waits until no other process moves, rewrites or removes the files of runs.
func (v *Folder) lockCopying(ctx context.Context) (unlock func(), err error) {
	return v.await(ctx, copyLock)
}

// LockReplica waits until no other process copies to the replica.
func (v *Folder) LockReplica(ctx context.Context) (unlock func(), err error) {
	return v.await(ctx, replicaLock)
}

func (v *Folder) await(ctx context.Context, name string) (func(), error) {
	lock, err := v.lockFile(name)
	if err != nil {
		return nil, err
	}
	if _, err := lock.TryLockContext(ctx, lockPause); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

// LockUpload admits one upload of calls at a time.
func (v *Folder) LockUpload() (unlock func(), err error) {
	return v.lock(uploadLock, "another upload is running")
}

// lockFile refuses a link, which flock would follow out of the vault, and a pipe, on which it would block.
func (v *Folder) lockFile(name string) (*flock.Flock, error) {
	if info, err := v.dir.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; remove it", v.dir.Path(name))
	}
	return flock.New(v.dir.Path(name), flock.SetPermissions(0o600)), nil
}

func (v *Folder) lock(name, busy string) (func(), error) {
	lock, err := v.lockFile(name)
	if err != nil {
		return nil, err
	}
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, fmt.Errorf("%s: %w: %s", v.Name(), ErrBusy, busy)
	}
	return func() { _ = lock.Unlock() }, nil
}
