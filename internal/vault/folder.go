package vault

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"trailctl/internal/disk"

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

// A Folder is a vault on disk.
type Folder struct {
	*Vault
	dir *disk.Dir
}

// Create makes a vault in a new or empty folder.
func Create(path string, settings Settings) error {
	text, err := encode(settings)
	if err != nil {
		return err
	}
	return CreateFrom(path, text)
}

// CreateFrom is Create with the text of the settings.
func CreateFrom(path string, settings []byte) error {
	if err := CheckRoom(path); err != nil {
		return err
	}
	if err := disk.Make(path); err != nil {
		return err
	}
	dir, err := disk.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	for _, lock := range []string{writeLock, uploadLock} {
		if err := dir.WriteFile(lock, nil); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return dir.Add(settingsFile, settings)
}

// CheckRoom returns an error unless a vault can be made at path.
func CheckRoom(path string) error {
	if err := refuseReplica(path); err != nil {
		return err
	}
	dir, err := disk.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := dir.List(".")
	for _, entry := range entries {
		name := entry.Name()
		leftover := name == writeLock || name == uploadLock || strings.HasPrefix(name, settingsFile+".")
		if !leftover && name != "lost+found" {
			return fmt.Errorf("%s is not empty; give --vault a new folder", path)
		}
	}
	return err
}

// Open opens the vault in a folder, and writes nothing.
func Open(path string) (*Folder, error) {
	if err := refuseReplica(path); err != nil {
		return nil, err
	}
	dir, err := disk.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, noVault(path)
	} else if err != nil {
		return nil, err
	}
	v, err := Read(&folderStore{dir: dir})
	if err != nil {
		return nil, err
	}
	return &Folder{v, dir}, nil
}

// StagingPath returns the folder in which the run that is being written can keep temporary files.
func (v *Folder) StagingPath() string { return v.dir.Path(stagingDir) }

// LockWriting admits one backfill or order at a time. A follow takes it for each
// run, so beside one it is waited for. Every lock ends with its process.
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
	if v.folder == nil {
		return false
	}
	if _, err := v.folder.dir.Lstat(followLock); err != nil {
		return false
	}
	unlock, err := (&Folder{v, v.folder.dir}).lock(followLock, "")
	if err == nil {
		unlock()
	}
	return errors.Is(err, ErrBusy)
}

// LockCopying waits until no other process moves, rewrites or removes the files of runs.
func (v *Folder) LockCopying(ctx context.Context) (unlock func(), err error) {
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

// ReadState returns the content of a state file, or the zero T if there is none.
func ReadState[T any](v *Folder, name string) (state T, err error) {
	name = path.Join(stateDir, name)
	text, err := v.folder.readFile(name, maxListFile)
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &state)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w; remove the file, and what it recorded is sent again", v.dir.Path(name), err)
	}
	return state, err
}

// WriteState durably replaces a state file.
func WriteState[T any](v *Folder, name string, state T) error {
	text, err := encode(state)
	if err != nil {
		return err
	}
	if _, err := v.dir.Lstat(stateDir); err != nil {
		if err := v.dir.Mkdir(stateDir); err != nil {
			return err
		}
	}
	return v.dir.Replace(path.Join(stateDir, name), text)
}

// Sync makes the runs that are visible durable, as a crashed backfill may not
// have. Call it before registering any of them.
func (v *Folder) Sync() error {
	for _, name := range []string{".", journalDir, runsDir} {
		if err := v.dir.Sync(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
