package output

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// createUnnamed makes a private file that has no name in its folder, if the file system can.
func createUnnamed(folder string) (*os.File, bool) {
	file, err := os.OpenFile(folder, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		return nil, false
	}
	if _, err := os.Stat(procPath(file)); err != nil { // without /proc it could never be linked
		file.Close()
		return nil, false
	}
	return file, true
}

func procPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// link gives an unnamed file its name. A link cannot replace a file, so that takes a rename.
func link(file *os.File, target string, replace bool) error {
	linkAs := func(name string) error {
		return os.NewSyscallError("linkat", unix.Linkat(unix.AT_FDCWD, procPath(file), unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW))
	}
	err := linkAs(target)
	if !replace || !errors.Is(err, fs.ErrExist) {
		return err
	}
	temporary := filepath.Join(filepath.Dir(target), temporaryPrefix+rand.Text()+".tmp")
	if err := linkAs(temporary); err != nil {
		return err
	}
	defer os.Remove(temporary) // it is gone if the rename succeeds
	return os.Rename(temporary, target)
}
