package tail

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"trailctl/internal/trail"
)

// A file is one that was found in a poll.
type file struct {
	name, path, inode string
	info              fs.FileInfo

	// onlyIfKnown marks a file that no pattern names. It is read only if it is a followed log under a new name.
	onlyIfKnown bool
}

func (f *file) id() string { return cmp.Or(f.inode, f.path) }

// compressedExt returns the ending that a compressor gave the file, if any.
func (f *file) compressedExt() string {
	if ending := filepath.Ext(f.name); ending == ".gz" || ending == ".zst" {
		return ending
	}
	return ""
}

func stampOf(info fs.FileInfo) trail.Stamp {
	return trail.Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
}

// CheckPattern refuses what cannot be followed. A file need not exist yet, but its folder must.
func CheckPattern(pattern string) error {
	info, err := os.Stat(pattern)
	switch {
	case pattern == "-" || err == nil && !info.IsDir() && !info.Mode().IsRegular():
		return fmt.Errorf("%s is a stream, and --follow needs files; write it to one", pattern)
	case err == nil:
		return nil
	case isGlob(pattern):
		_, err = filepath.Glob(pattern)
	case errors.Is(err, fs.ErrNotExist):
		_, err = os.Stat(filepath.Dir(pattern))
	}
	if err != nil {
		return fmt.Errorf("cannot follow %s: %w", pattern, err)
	}
	return nil
}

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

// A listing gathers files, each once.
type listing struct {
	*Set
	files   []*file
	seen    map[string]bool
	folders map[string][]fs.DirEntry
	names   map[string]bool // the files that the patterns name, now or earlier
}

// list returns the files that the patterns name, and those that they were rotated to.
func (s *Set) list() []*file {
	l := listing{Set: s, seen: map[string]bool{}, folders: map[string][]fs.DirEntry{}, names: map[string]bool{}}
	for _, pattern := range s.patterns {
		matches := []string{pattern}
		if _, err := os.Lstat(pattern); err != nil && isGlob(pattern) {
			matches, _ = filepath.Glob(pattern) // CheckPattern has tried it
		}
		for _, name := range matches {
			l.names[name] = true
			l.add(name, false)
		}
		for _, log := range s.logs {
			if matched, _ := filepath.Match(pattern, log.Name); matched {
				l.names[log.Name] = true
			}
		}
	}
	for name := range l.names {
		l.addRotated(name)
	}
	// Of two files that start alike, the first is taken for the log and the second for its copy.
	slices.SortFunc(l.files, func(a, b *file) int {
		return cmp.Or(cmp.Compare(a.compressedExt(), b.compressedExt()), cmp.Compare(b.info.Size(), a.info.Size()), cmp.Compare(a.name, b.name))
	})
	return l.files
}

// add takes a file, or every file below a folder but for hidden ones.
func (l *listing) add(name string, onlyIfKnown bool) {
	info, err := os.Stat(name)
	if err != nil {
		l.unreadable(name, err)
		return
	}
	f := &file{name: name, inode: InodeOf(name), info: info, onlyIfKnown: onlyIfKnown}
	f.path, _ = filepath.Abs(name)
	if info.IsDir() {
		f.path, _ = filepath.EvalSymlinks(f.path)
	}
	if l.seen[f.id()] || l.isOwn(info) {
		return
	}
	l.seen[f.id()] = true
	if info.Mode().IsRegular() {
		l.files = append(l.files, f)
	} else if info.IsDir() {
		for _, entry := range l.entries(name) {
			if entry.Name()[0] != '.' {
				l.add(filepath.Join(name, entry.Name()), false)
			}
		}
	}
}

func (l *listing) entries(folder string) []fs.DirEntry {
	entries, listed := l.folders[folder]
	if !listed {
		var err error
		if entries, err = os.ReadDir(folder); err != nil {
			l.unreadable(folder, err)
		}
		l.folders[folder] = entries
	}
	return entries
}

func (l *listing) unreadable(name string, err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		l.fail(name, name, err, 0)
	}
}

// rotatedEnding matches what logrotate and its like add to a name: .1, -20260826, .2.gz.
var rotatedEnding = regexp.MustCompile(`^[._-]\d[\d._:T-]*(\.gz|\.zst)?$`)

// addRotated adds the files in the same folder whose names start like this one. Such a file
// can be a new log only if it has a rotation's ending and was modified lately.
func (l *listing) addRotated(name string) {
	base := filepath.Base(name)
	stem, entries := strings.TrimSuffix(base, filepath.Ext(base)), l.entries(filepath.Dir(name))
	first, _ := slices.BinarySearchFunc(entries, stem, func(e fs.DirEntry, stem string) int { return cmp.Compare(e.Name(), stem) })
	for _, entry := range entries[first:] {
		if !strings.HasPrefix(entry.Name(), stem) {
			break
		}
		neighbour := filepath.Join(filepath.Dir(name), entry.Name())
		if l.names[neighbour] {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			ending, isLonger := strings.CutPrefix(entry.Name(), base)
			rotatedLately := isLonger && rotatedEnding.MatchString(ending) && !info.ModTime().Before(l.since)
			l.add(neighbour, !rotatedLately)
		}
	}
}
