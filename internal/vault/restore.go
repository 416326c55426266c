package vault

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"trailctl/internal/disk"
)

const restoringDir = "restoring"

// Build makes a vault in a new or empty folder. Fill adds its runs in a subfolder, and the settings are moved
// out of that last. No backfill can add to what a crash leaves, and the next Build starts again.
func Build(folder string, settings []byte, fill func(*Folder) error) error {
	if err := CheckRoomToBuild(folder); err != nil {
		return err
	}
	_, err := os.Lstat(folder)
	isNew := err != nil
	if err := disk.Make(folder); err != nil {
		return err
	}
	dir, err := disk.Open(folder)
	if err != nil {
		return err
	}
	err = build(dir, settings, fill)
	dir.Close()
	if err != nil && isNew && !errors.Is(err, ErrBusy) && CheckRoom(folder) == nil {
		_ = os.RemoveAll(folder) // it has only the lock
	}
	return err
}

// CheckRoomToBuild is CheckRoom that allows what an unfinished Build left.
func CheckRoomToBuild(folder string) error {
	_, restoringErr := os.Lstat(filepath.Join(folder, restoringDir))
	_, settingsErr := os.Lstat(filepath.Join(folder, settingsFile))
	if restoringErr == nil && errors.Is(settingsErr, fs.ErrNotExist) {
		return nil
	}
	return CheckRoom(folder)
}

func build(dir *disk.Dir, settings []byte, fill func(*Folder) error) error {
	outer := &Folder{&Vault{store: &folderStore{dir: dir}}, dir} // no vault yet, but enough to take its lock
	unlock, err := outer.lock(writeLock, "another restore is writing to it")
	if err != nil {
		return err
	}
	defer unlock()
	if err := CheckRoomToBuild(dir.Path(".")); err != nil {
		return err
	}
	parts := []string{runsDir, stateDir, prunedFile, uploadLock, settingsFile}
	for _, name := range append(parts, restoringDir) {
		if err := dir.Remove(name); err != nil {
			return err
		}
	}
	if err := fillNew(dir.Path(restoringDir), settings, fill); err != nil {
		return cmp.Or(err, dir.Remove(restoringDir))
	}
	for _, name := range parts {
		if err := dir.Rename(path.Join(restoringDir, name), name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return dir.Remove(restoringDir)
}

func fillNew(folder string, settings []byte, fill func(*Folder) error) error {
	if err := createFrom(folder, settings); err != nil {
		return err
	}
	v, err := Open(folder)
	if err != nil {
		return err
	}
	defer v.Close()
	return fill(v)
}
