package output

import (
	"bufio"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/term"

	"trailctl/ingest"
)

// A File is one output. Its writes are buffered. Once the reader of a pipe has
// gone they are dropped without an error, so that the other outputs go on.
type File struct {
	Name     string // as typed
	Format   Format
	Stdout   bool
	Terminal bool

	target  string      // the regular file to make; empty for a stream
	info    fs.FileInfo // of what was there at the start, or nil
	replace bool

	file      *os.File // temporary, if there is a target
	unnamed   bool     // the file has no name yet, so a kill leaves nothing behind
	buffer    *bufio.Writer
	digest    hash.Hash
	size      int64
	abandoned bool
}

// String names f in a message.
func (f *File) String() string {
	if f.Name == "-" {
		return "standard output"
	}
	return f.Name
}

func (f *File) Write(p []byte) (int, error) { return f.buffer.Write(p) }

// Flush passes on what is buffered.
func (f *File) Flush() error { return f.buffer.Flush() }

// Written returns the length and the SHA-256 of all that was flushed.
// It is for the summary: without one, nothing is hashed.
func (f *File) Written() (int64, ingest.Hash) { return f.size, ingest.Hash(f.digest.Sum(nil)) }

// Abandoned reports whether f is a pipe that nobody reads any more.
func (f *File) Abandoned() bool { return f.abandoned }

func (f *File) open() (err error) {
	switch {
	case f.Stdout:
		f.file = os.Stdout
	case f.target == "":
		f.file, err = os.OpenFile(f.Name, os.O_WRONLY, 0)
	default:
		f.file, f.unnamed = createUnnamed(filepath.Dir(f.target))
		if !f.unnamed {
			f.file, err = os.CreateTemp(filepath.Dir(f.target), temporaryPrefix+"*.tmp") // mode 0600
		}
	}
	if err != nil {
		return f.failure(err)
	}
	f.buffer = bufio.NewWriterSize(unbuffered{f}, 256<<10)
	f.Terminal = term.IsTerminal(int(f.file.Fd()))
	if f.Terminal && f.Format.binary() {
		return fmt.Errorf("%s is a binary format and %s is a terminal; add --out FILE.%[1]s", f.Format, f)
	}
	return nil
}

// unbuffered is what a File's buffer writes to. It counts and hashes the bytes, and notices a closed pipe.
type unbuffered struct{ f *File }

func (u unbuffered) Write(p []byte) (int, error) {
	if u.f.abandoned {
		return len(p), nil
	}
	n, err := u.f.file.Write(p)
	if u.f.digest != nil {
		u.f.digest.Write(p[:n])
	}
	u.f.size += int64(n)
	u.f.abandoned = ClosedPipe(err)
	if u.f.abandoned {
		return len(p), nil
	}
	return n, u.f.failure(err)
}

// ClosedPipe reports whether a write to a file failed because its reader has
// gone. The program must handle SIGPIPE, or that would have killed it.
func ClosedPipe(err error) bool {
	if _, ok := errors.AsType[*fs.PathError](err); !ok {
		return false // a network connection can break too
	}
	const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232) // Windows has no EPIPE
	return errors.Is(err, syscall.EPIPE) || runtime.GOOS == "windows" && (errors.Is(err, brokenPipe) || errors.Is(err, noData))
}

func (f *File) finish() error {
	if err := f.Flush(); err != nil || f.Stdout {
		return err
	}
	if f.target != "" {
		if err := f.file.Sync(); err != nil {
			return f.failure(err)
		}
	}
	if !f.unnamed { // closing a file with no name would delete it
		if err := f.file.Close(); err != nil {
			return f.failure(err)
		}
	}
	return f.checkVacant() // again, since the run may have been long
}

func (f *File) checkVacant() error {
	if f.target == "" || f.replace {
		return nil
	}
	if _, err := os.Lstat(f.target); err == nil {
		return fmt.Errorf("%s already exists; choose another name, or add --force to replace it", f)
	}
	return nil
}

const temporaryPrefix = ".trailctl-"

func (f *File) publish() (err error) {
	switch {
	case f.unnamed:
		err = link(f.file, f.target, f.replace)
	case f.target != "":
		err = os.Rename(f.file.Name(), f.target)
	}
	if err != nil {
		return f.failure(err)
	}
	if f.unnamed {
		f.file.Close()
	}
	f.file = nil
	return nil
}

func (f *File) discard() {
	if f.file == nil || f.Stdout {
		return
	}
	f.file.Close()
	if f.target != "" && !f.unnamed {
		os.Remove(f.file.Name())
	}
}

// failure restates a file error with the name that the user typed.
func (f *File) failure(err error) error {
	if err == nil {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return fmt.Errorf("cannot write %s: %w", f, err)
}
