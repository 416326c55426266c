// Package output holds the rules for where a command's data goes, and writes
// tables in every format from one description of their columns.
//
// Open checks every output before any work starts. What is written then goes
// to private temporary files, which Commit puts in place and Discard removes,
// so a failed run leaves no partial file and keeps the old one. Standard
// output, devices and named pipes are written directly.
package output

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trailctl/seal"
)

// A Request is what the command line asked for.
type Request struct {
	Paths   []string // "-" is standard output, which is also the default
	Format  string   // may be empty
	Formats []Format // those that the command can write; the first is its default
	Summary string   // one more output, which is no table; may be empty
	Force   bool     // replace existing files
	Inputs  []string // files and folders that are never written to; "-" is standard input
}

// A Set is the open outputs of one run.
type Set struct {
	Files   []*File
	Summary *File // nil unless requested

	all []*File
}

// Open checks and opens the outputs. The caller defers Discard.
func Open(r Request) (*Set, error) {
	s, err := r.plan()
	if err != nil {
		return nil, err
	}
	for _, f := range s.all {
		if err := f.open(); err != nil {
			s.Discard()
			return nil, err
		}
		if s.Summary != nil {
			f.digest = sha256.New()
		}
	}
	return s, nil
}

// Commit puts the files in place, once all of them are safely written.
func (s *Set) Commit() error {
	for _, f := range s.all {
		if err := f.finish(); err != nil {
			return err
		}
	}
	for _, f := range s.all {
		if err := f.publish(); err != nil {
			return err
		}
	}
	return nil
}

// Discard removes whatever Commit has not put in place.
func (s *Set) Discard() {
	for _, f := range s.all {
		f.discard()
	}
}

func (r Request) plan() (*Set, error) {
	if r.Format != "" {
		if err := r.supports(Format(strings.ToLower(r.Format))); err != nil {
			return nil, err
		}
	}
	if len(r.Paths) == 0 {
		r.Paths = []string{"-"}
	}
	s := new(Set)
	for _, path := range r.Paths {
		f, err := r.add(s, path)
		if err != nil {
			return nil, err
		}
		if f.Format, err = r.formatOf(f); err != nil {
			return nil, err
		}
		s.Files = append(s.Files, f)
	}
	var err error
	if r.Summary != "" {
		s.Summary, err = r.add(s, r.Summary)
	}
	return s, err
}

// add appends the output at path to s, if the rules allow it.
func (r Request) add(s *Set, path string) (*File, error) {
	f, err := locate(path)
	if err != nil {
		return nil, err
	}
	for _, input := range r.Inputs {
		if f.touches(input) {
			return nil, fmt.Errorf("writing to %s would change the input %s; choose another name or folder", f, input)
		}
	}
	if slices.ContainsFunc(s.all, f.sameAs) {
		return nil, fmt.Errorf("two outputs go to %s; give each its own file", f)
	}
	if f.holdsKey() {
		return nil, fmt.Errorf("%s holds a private key, which is never replaced; choose another name", f)
	}
	f.replace = r.Force
	s.all = append(s.all, f)
	return f, f.checkVacant()
}

// locate finds out what path names, and opens nothing.
func locate(path string) (*File, error) {
	f := &File{Name: path}
	stdout, _ := os.Stdout.Stat()
	if path == "-" {
		f.Stdout, f.info = true, stdout
		return f, nil
	}
	info, err := os.Stat(path)
	f.info = info
	switch {
	case path == "":
		return nil, errors.New("an output has an empty name; give a file name, or - for standard output")
	case errors.Is(err, fs.ErrNotExist):
		var folder string
		if folder, err = realPath(filepath.Dir(path)); err != nil {
			return nil, fmt.Errorf("cannot write %s: there is no folder %s; make it first", path, filepath.Dir(path))
		}
		f.target = filepath.Join(folder, filepath.Base(path))
	case err != nil:
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder; give the name of a file", path)
	case path != os.DevNull && os.SameFile(info, stdout):
		f.Stdout = true
	case info.Mode().IsRegular():
		f.target, err = realPath(path)
	}
	return f, f.failure(err)
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// touches reports whether f is the file input, or lies in the folder input.
func (f *File) touches(input string) bool {
	info, err := os.Stat(input)
	if input == "-" {
		info, err = os.Stdin.Stat()
	}
	if err != nil {
		return false // the reader reports it
	}
	for path := f.target; info.IsDir() && path != filepath.Dir(path); path = filepath.Dir(path) {
		if folder, err := os.Stat(path); err == nil && os.SameFile(folder, info) {
			return true
		}
	}
	return info.Mode().IsRegular() && os.SameFile(info, f.info)
}

// holdsKey reports whether f is a key file. What is sealed to a lost key is lost too.
func (f *File) holdsKey() bool {
	if f.target == "" || f.info == nil || f.info.Size() > 256 {
		return false
	}
	text, _ := os.ReadFile(f.target)
	_, err := seal.ParsePrivateKey(string(text))
	return err == nil
}

func (f *File) sameAs(other *File) bool {
	return f.Stdout && other.Stdout || f.target != "" && f.target == other.target
}
