package vault

import (
	"cmp"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"trailctl/internal/disk"
)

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
	return createFrom(path, text)
}

// createFrom is Create with the text of the settings.
func createFrom(path string, settings []byte) error {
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
		// An interrupted Create leaves the locks, and perhaps the settings under a temporary name.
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
	return v.Folder(), nil
}

// StagingPath returns the folder in which the run that is being written can keep temporary files.
func (v *Folder) StagingPath() string { return v.dir.Path(stagingDir) }

// ReadState returns the content of a state file, or the zero T if there is none.
func ReadState[T any](v *Folder, name string) (state T, err error) {
	name = path.Join(stateDir, name)
	text, err := readFile(v.dir, name, maxListFile)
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

// CheckInPlace reports as damage that the folder was deleted, moved or replaced since it was opened.
func (v *Folder) CheckInPlace() error {
	opened, err := v.dir.Lstat(settingsFile)
	named, namedErr := os.Lstat(v.dir.Path(settingsFile))
	if err = cmp.Or(err, namedErr); errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(opened, named) {
		return v.damaged(errors.New("it was deleted, moved or replaced while it was in use"))
	}
	return err
}
