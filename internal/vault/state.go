package vault

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/gofrs/flock"
)

const (
	writeLock  = "backfill.lock"
	uploadLock = "upload.lock"
)

// ErrBusy means that another process holds a lock.
var ErrBusy = errors.New("the vault is busy")

// LockWriting admits one backfill at a time. The lock ends with its process.
func (v *Vault) LockWriting() (unlock func(), err error) {
	return v.lock(writeLock, "another backfill is writing to it; wait for that one to finish")
}

// LockUpload admits one upload of calls at a time.
func (v *Vault) LockUpload() (unlock func(), err error) {
	return v.lock(uploadLock, "another upload is running")
}

func (v *Vault) lock(name, busy string) (func(), error) {
	if info, err := v.dir.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; remove it", v.dir.Path(name))
	}
	lock := flock.New(v.dir.Path(name), flock.SetPermissions(0o600))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, fmt.Errorf("%s: %w: %s", v.Path(), ErrBusy, busy)
	}
	return func() { _ = lock.Unlock() }, nil
}

// ReadState returns the content of a state file, or the zero T if there is none.
func ReadState[T any](v *Vault, name string) (state T, err error) {
	name = path.Join(stateDir, name)
	text, err := v.dir.ReadFile(name, maxListFile)
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &state)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w; remove the file, and the upload starts again from the first call", v.dir.Path(name), err)
	}
	return state, err
}

// WriteState durably replaces a state file.
func WriteState[T any](v *Vault, name string, state T) error {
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
func (v *Vault) Sync() error {
	if err := v.dir.Sync("."); err != nil {
		return err
	}
	if err := v.dir.Sync(runsDir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
