// Package tail finds what is new in log files that grow and are rotated.
//
// A log is known by its content, and only for speed by its file. When a file no
// longer starts with what was read of it, the log is lost, and any other file that
// does start so takes it over. That one rule covers renaming, copytruncate and
// compression. A file that only repeats the start of a log is a copy, and is left
// alone until it differs or takes over.
package tail

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"trailctl/internal/event"
	"trailctl/internal/trail"
)

const (
	heldFor       = 24 * time.Hour // a quiet file is kept open
	rememberedFor = time.Hour      // a lost log can be taken over
)

// A Set is the logs that some patterns name.
type Set struct {
	patterns []string
	own      []fs.FileInfo
	pause    time.Duration
	since    time.Time

	logs     []*log
	idle     map[string]idleFile // by id
	failures map[string]*failure
	doubted  map[string]bool
	notes    []Note
}

// An idleFile was found to be a copy of a log, or nothing of any.
type idleFile struct {
	stamp   trail.Stamp
	copyOf  *log
	length  int64
	checked time.Time
}

type failure struct {
	text               string
	since, last, retry time.Time
}

// A Note is something that an operator should be told once.
type Note struct {
	Text string
	Cut  bool // a log was cut or rewritten
}

// New returns a Set that never reads the files and folders in own, and tries a file that failed again after pause.
// It also takes in the files that were rotated from about since on.
func New(patterns []string, own []fs.FileInfo, since time.Time, pause time.Duration) *Set {
	return &Set{patterns: patterns, own: own, pause: pause, since: since.Add(-time.Minute), idle: map[string]idleFile{}, failures: map[string]*failure{}}
}

// GoOnFrom takes in what some runs read, in order.
func (s *Set) GoOnFrom(sources []trail.Source) {
	for _, source := range sources {
		if source.Followed == nil {
			s.forget(source)
			continue
		}
		at := slices.IndexFunc(s.logs, func(l *log) bool { return l.Followed.ID == source.Followed.ID })
		if at < 0 {
			at, s.logs = len(s.logs), append(s.logs, new(log))
		}
		l := s.logs[at]
		l.release()
		*l = log{Source: source}
		l.Followed, l.Calls, l.Others, l.Skipped, l.Recorded = new(*source.Followed), 0, 0, 0, nil
	}
}

// forget drops the position of a log that a backfill has read further. Where events
// have no time, only that backfill's account says which of them the trail has.
func (s *Set) forget(backfilled trail.Source) {
	s.logs = slices.DeleteFunc(s.logs, func(l *log) bool {
		overtaken := backfilled.ReadBytes > l.Stored() && (l.Path == backfilled.Path || l.Inode != "" && l.Inode == backfilled.Inode)
		if overtaken {
			l.release()
		}
		return overtaken
	})
}

// Close lets go of the files.
func (s *Set) Close() {
	for _, l := range s.logs {
		l.release()
	}
}

func (s *Set) isOwn(info fs.FileInfo) bool {
	return slices.ContainsFunc(s.own, func(own fs.FileInfo) bool { return os.SameFile(own, info) })
}

// Poll returns what is new. Nothing is passed over until its Read is committed.
func (s *Set) Poll(ctx context.Context) []*Read {
	// Files are not seen all at one instant. So one that only starts like a
	// log is new only if it still does after a pause, and was not caught in a rotation.
	const pause = 50 * time.Millisecond
	for s.doubted = map[string]bool{}; ; time.Sleep(pause) {
		before := len(s.doubted)
		if reads := s.look(ctx); len(s.doubted) == before {
			return reads
		}
	}
}

func (s *Set) look(ctx context.Context) (reads []*Read) {
	s.logs = slices.DeleteFunc(s.logs, func(l *log) bool {
		if l.ReadBytes == 0 { // it was never committed, and may turn out to be another log
			l.release()
		}
		return l.ReadBytes == 0
	})
	began, files := time.Now(), s.list()
	free := map[string]*file{}
	for _, f := range files {
		free[f.id()] = f
	}
	var lost []*log
	for _, l := range s.logs {
		if !l.lostAt.IsZero() {
			continue
		}
		id := l.id()
		if read, kept := s.check(ctx, l, free[id]); !kept {
			l.lose()
			lost = append(lost, l)
		} else if delete(free, id); read != nil {
			reads = append(reads, read)
		}
	}
	for _, f := range files {
		if free[f.id()] == nil || s.waits(f.id()) {
			continue
		}
		if read, err := s.place(ctx, f); err != nil {
			s.fail(f.id(), f.name, err, s.pause)
		} else if read != nil {
			reads = append(reads, read)
		}
	}
	for _, l := range lost {
		s.noteCut(l, files)
	}
	s.tidy(began, free, reads)
	slices.SortStableFunc(reads, func(a, b *Read) int { return a.log.file.info.ModTime().Compare(b.log.file.info.ModTime()) })
	return reads
}

// check looks at a log in its own file, which the listing may not have.
func (s *Set) check(ctx context.Context, l *log, f *file) (read *Read, kept bool) {
	if f == nil && l.handle != nil {
		if info, err := l.handle.Stat(); err == nil {
			f, l.left = &file{name: l.file.name, path: l.Path, inode: l.Inode, info: info}, !isDeleted(info)
			if l.settle(f); !l.mayGrow() && (!l.hasNews() || s.failures[l.id()] != nil) {
				return nil, false
			}
		}
	}
	if f == nil {
		return nil, false
	}
	l.settle(f)
	if s.waits(l.id()) {
		return nil, true
	}
	if !l.hasNews() {
		if holdsFiles && time.Since(f.info.ModTime()) < heldFor {
			_, _ = l.view() // if it cannot be opened, that shows when it changes
		} else {
			l.release()
		}
		return nil, true
	}
	v, err := l.view()
	var is, more bool
	if err == nil {
		is, more, err = l.isIn(ctx, v)
	}
	if err != nil {
		s.fail(l.id(), f.name, err, s.pause)
		return nil, true
	}
	if !is {
		return nil, false
	}
	return s.goOn(l, more), true
}

func (s *Set) goOn(l *log, more bool) *Read {
	if !more && !l.hasLastWords() {
		l.Followed.Stamp, l.unsaved = stampOf(l.file.info), true
		return nil
	}
	return &Read{Name: l.Name, Path: l.Path, Whole: l.Stored() == 0, set: s, log: l}
}

// place finds out what a file is that no log is in.
func (s *Set) place(ctx context.Context, f *file) (*Read, error) {
	idle, known := s.idle[f.id()]
	switch unchanged := idle.stamp == stampOf(f.info); {
	case !known:
	case idle.copyOf == nil && unchanged && f.stray:
		return nil, nil
	case idle.copyOf == nil:
	case idle.copyOf.file != nil && (unchanged || !isDue(idle.checked, idle.length)), unchanged && idle.length < idle.copyOf.ReadBytes:
		return nil, nil
	}
	handle, err := f.open()
	if err != nil {
		if f.stray {
			return nil, nil
		}
		return nil, err
	}
	defer handle.Close()
	v := view{handle, f.info.Size()}
	head, err := v.bytes(ctx, 0, edgeSize)
	if err != nil && !f.stray {
		return nil, err
	}
	idle = idleFile{stamp: stampOf(f.info), checked: time.Now()}
	alike := s.startingLike(ctx, head)
	for _, l := range alike {
		if l.file == nil {
			if is, more, err := l.isIn(ctx, v); err != nil {
				return nil, err
			} else if is {
				delete(s.idle, f.id())
				l.settle(f)
				return s.goOn(l, more), nil
			}
		} else if original, err := l.view(); err == nil && idle.copyOf == nil {
			if is, length, err := v.begins(ctx, original); err != nil {
				return nil, err
			} else if is {
				idle.copyOf, idle.length = l, length
			}
		}
	}
	if idle.copyOf == nil && len(alike) > 0 && !s.doubted[f.id()] {
		s.doubted[f.id()] = true
		return nil, nil
	}
	if idle.copyOf != nil || f.stray {
		s.idle[f.id()] = idle
		return nil, nil
	} else if len(head) == 0 {
		return nil, nil
	}
	l := &log{seen: newSeen(), Name: f.name, Followed: &trail.Position{Head: prefixOf(head)}}
	rand.Read(l.Followed.ID[:])
	l.ReadSHA256, s.logs = l.seen.sum(), append(s.logs, l)
	l.settle(f)
	return s.goOn(l, true), nil
}

// startingLike returns the logs that start with head, or with what was read of them, the longest first.
func (s *Set) startingLike(ctx context.Context, head []byte) (alike []*log) {
	sums := map[int64]event.Hash{}
	for _, l := range s.logs {
		want := l.Followed.Head
		if want.Bytes > int64(len(head)) {
			if len(head) > 0 && bytes.HasPrefix(l.head(ctx), head) {
				alike = append(alike, l)
			}
			continue
		}
		if _, summed := sums[want.Bytes]; !summed {
			sums[want.Bytes] = event.HashOf(head[:max(0, want.Bytes)])
		}
		if want.Bytes > 0 && sums[want.Bytes] == want.SHA256 {
			alike = append(alike, l)
		}
	}
	slices.SortStableFunc(alike, func(a, b *log) int { return cmp.Compare(b.ReadBytes, a.ReadBytes) })
	return alike
}

// noteCut reports a log that was just lost, if something else is in its place and no copy of it was found.
func (s *Set) noteCut(l *log, files []*file) {
	if l.file != nil || l.left || l.Stored() == 0 {
		return
	}
	for _, idle := range s.idle {
		if idle.copyOf == l {
			return
		}
	}
	if i := slices.IndexFunc(files, func(f *file) bool { return f.path == l.Path && !f.stray }); i >= 0 && files[i].name == l.Name {
		s.notes = append(s.notes, Note{Cut: true, Text: fmt.Sprintf(
			"%s was cut or rewritten, and no copy of it lies beside it. The %d bytes that were read stay protected; anything after them is not. It is read again from its start",
			l.Name, l.Stored())})
	}
}

// tidy forgets what is gone.
func (s *Set) tidy(began time.Time, free map[string]*file, reads []*Read) {
	s.logs = slices.DeleteFunc(s.logs, func(l *log) bool {
		if !holdsFiles {
			l.release()
		}
		// A log that today's patterns do not name may be followed again.
		return l.file == nil && time.Since(l.lostAt) > rememberedFor && (l.Inode == "" || InodeOf(l.Path) != l.Inode)
	})
	maps.DeleteFunc(s.idle, func(id string, _ idleFile) bool { return free[id] == nil })
	maps.DeleteFunc(s.failures, func(id string, f *failure) bool {
		return f.last.Before(began) && !slices.ContainsFunc(reads, func(r *Read) bool { return r.log.id() == id })
	})
}

func (s *Set) waits(id string) bool {
	f := s.failures[id]
	if f == nil || time.Now().After(f.retry) {
		return false
	}
	f.last = time.Now()
	return true
}

func (s *Set) fail(id, name string, err error, pause time.Duration) {
	if errors.Is(err, context.Canceled) {
		return
	}
	now, f := time.Now(), s.failures[id]
	if f == nil {
		f = &failure{since: now}
		s.failures[id] = f
	}
	if f.last, f.retry = now, now.Add(pause); f.text != err.Error() && !errors.Is(err, ErrMoved) {
		f.text = err.Error()
		s.notes = append(s.notes, Note{Text: fmt.Sprintf("%s is not protected until it can be read: %v", name, err)})
	}
}

// Notes returns what has happened since it was last asked.
func (s *Set) Notes() (notes []Note) {
	notes, s.notes = s.notes, nil
	return notes
}

// Failing returns how many files cannot be read, and since when the first of them.
func (s *Set) Failing() (count int, since time.Time) {
	for _, f := range s.failures {
		if since.IsZero() || f.since.Before(since) {
			since = f.since
		}
	}
	return len(s.failures), since
}

// Len returns how many logs have a file.
func (s *Set) Len() (n int) {
	for _, l := range s.logs {
		if l.file != nil {
			n++
		}
	}
	return n
}

// Positions returns those of the logs that have no Read among reads: all of them, or those that moved since Saved.
func (s *Set) Positions(all bool, reads []*Read) (sources []trail.Source) {
	read := map[*log]bool{}
	for _, r := range reads {
		read[r.log] = true
	}
	for _, l := range s.logs {
		if (all || l.unsaved) && !read[l] && l.ReadBytes > 0 {
			source := l.Source
			source.Followed = new(*l.Followed)
			sources = append(sources, source)
		}
	}
	return sources
}

// Saved notes that every position is in the vault.
func (s *Set) Saved() {
	for _, l := range s.logs {
		l.unsaved = false
	}
}
