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
	heldFor       = 24 * time.Hour // how long a quiet file is kept open
	rememberedFor = time.Hour      // how long another file can take over a lost log
)

// A Set is the logs that some patterns name.
type Set struct {
	patterns []string
	own      []fs.FileInfo
	pause    time.Duration
	since    time.Time

	logs      []*log
	idle      map[string]idleFile // by id
	failures  map[string]*failure // by id
	postponed map[string]bool     // by id, the files that this Poll has put off until after a pause
	notes     []Note
}

// An idleFile is not read: it is a copy of a log, or no pattern names it and it continues no log.
type idleFile struct {
	stamp   trail.Stamp
	copyOf  *log
	length  int64 // of its content, if it is a copy
	checked time.Time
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

// ResumeFrom takes in what some runs read, in order.
func (s *Set) ResumeFrom(sources []trail.Source) {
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
	// A scan can catch a rotation halfway. So a file that starts like a known log,
	// and neither continues nor copies it, counts as new only if it is still so after a pause.
	const pause = 50 * time.Millisecond
	s.postponed = map[string]bool{}
	for {
		before := len(s.postponed)
		if reads := s.scan(ctx); len(s.postponed) == before {
			return reads
		}
		time.Sleep(pause)
	}
}

// scan checks each log in its own file, and then identifies the files that are left.
func (s *Set) scan(ctx context.Context) (reads []*Read) {
	s.logs = slices.DeleteFunc(s.logs, func(l *log) bool {
		if l.ReadBytes == 0 { // it was never committed, and may turn out to be another log
			l.release()
		}
		return l.ReadBytes == 0
	})
	began, files := time.Now(), s.list()
	unclaimed := map[string]*file{}
	for _, f := range files {
		unclaimed[f.id()] = f
	}
	var lost []*log
	for _, l := range s.logs {
		if !l.lostAt.IsZero() {
			continue
		}
		id := l.id()
		read, kept := s.check(ctx, l, unclaimed[id])
		if !kept {
			l.markLost()
			lost = append(lost, l)
			continue
		}
		delete(unclaimed, id)
		if read != nil {
			reads = append(reads, read)
		}
	}
	for _, f := range files {
		if unclaimed[f.id()] == nil || s.isPaused(f.id()) {
			continue
		}
		if read, err := s.identify(ctx, f); err != nil {
			s.fail(f.id(), f.name, err, s.pause)
		} else if read != nil {
			reads = append(reads, read)
		}
	}
	for _, l := range lost {
		s.noteCut(l, files)
	}
	s.forgetStale(began, unclaimed, reads)
	slices.SortStableFunc(reads, func(a, b *Read) int { return a.log.file.info.ModTime().Compare(b.log.file.info.ModTime()) })
	return reads
}

// check reports whether a log is still in its own file, and returns what is new there.
// If the listing lacks that file, f is nil, but the file may still be held open.
func (s *Set) check(ctx context.Context, l *log, f *file) (read *Read, kept bool) {
	if f == nil && l.handle != nil {
		if info, err := l.handle.Stat(); err == nil {
			f = &file{name: l.file.name, path: l.Path, inode: l.Inode, info: info}
			l.movedAway = !isDeleted(info)
			l.setFile(f)
			if !l.mayGrow() && (!l.needsReading() || s.failures[l.id()] != nil) {
				return nil, false
			}
		}
	}
	if f == nil {
		return nil, false
	}
	l.setFile(f)
	if s.isPaused(l.id()) {
		return nil, true
	}
	if !l.needsReading() {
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
	return s.nextRead(l, more), true
}

// nextRead returns a Read of what is new in a log, or nil if nothing is.
func (s *Set) nextRead(l *log, more bool) *Read {
	if !more && !l.hasAbandonedLine() {
		l.Followed.Stamp, l.unsaved = stampOf(l.file.info), true
		return nil
	}
	return &Read{Name: l.Name, Path: l.Path, Whole: l.Stored() == 0, set: s, log: l}
}

// stillIdle reports whether a file that was idle can be passed over without reading it again.
func (s *Set) stillIdle(f *file) bool {
	idle, known := s.idle[f.id()]
	unchanged := idle.stamp == stampOf(f.info)
	switch {
	case !known:
		return false
	case idle.copyOf == nil:
		return unchanged && f.onlyIfKnown
	case idle.copyOf.file == nil: // the log is lost, and a copy that is long enough takes it over
		return unchanged && idle.length < idle.copyOf.ReadBytes
	}
	return unchanged || !isDue(idle.checked, idle.length)
}

// identify finds out whether a file that holds no log continues a lost one, copies one, or is new.
func (s *Set) identify(ctx context.Context, f *file) (*Read, error) {
	if s.stillIdle(f) {
		return nil, nil
	}
	handle, err := f.open()
	if err != nil {
		if f.onlyIfKnown {
			return nil, nil
		}
		return nil, err
	}
	defer handle.Close()
	v := view{handle, f.info.Size()}
	head, err := v.bytes(ctx, 0, edgeSize)
	if err != nil && !f.onlyIfKnown {
		return nil, err
	}
	idle := idleFile{stamp: stampOf(f.info), checked: time.Now()}
	alike := s.startingLike(ctx, head)
	for _, l := range alike {
		if l.file == nil {
			if is, more, err := l.isIn(ctx, v); err != nil {
				return nil, err
			} else if is {
				delete(s.idle, f.id())
				l.setFile(f)
				return s.nextRead(l, more), nil
			}
		} else if original, err := l.view(); err == nil && idle.copyOf == nil {
			if is, length, err := v.isPrefixOf(ctx, original); err != nil {
				return nil, err
			} else if is {
				idle.copyOf, idle.length = l, length
			}
		}
	}
	if idle.copyOf == nil && len(alike) > 0 && !s.postponed[f.id()] {
		s.postponed[f.id()] = true
		return nil, nil
	}
	if idle.copyOf != nil || f.onlyIfKnown {
		s.idle[f.id()] = idle
		return nil, nil
	}
	if len(head) == 0 {
		return nil, nil
	}
	l := &log{seen: newFingerprint(), Name: f.name, Followed: &trail.Position{Head: prefixOf(head)}}
	rand.Read(l.Followed.ID[:])
	l.ReadSHA256 = l.seen.sum()
	s.logs = append(s.logs, l)
	l.setFile(f)
	return s.nextRead(l, true), nil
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
	if l.file != nil || l.movedAway || l.Stored() == 0 {
		return
	}
	for _, idle := range s.idle {
		if idle.copyOf == l {
			return
		}
	}
	if i := slices.IndexFunc(files, func(f *file) bool { return f.path == l.Path && !f.onlyIfKnown }); i >= 0 && files[i].name == l.Name {
		s.notes = append(s.notes, Note{Cut: true, Text: fmt.Sprintf(
			"%s was cut or rewritten, and no copy of it lies beside it. The %d bytes that were read stay protected; anything after them is not. It is read again from its start",
			l.Name, l.Stored())})
	}
}

// forgetStale drops the logs, idle files and failures that are out of date.
func (s *Set) forgetStale(began time.Time, unclaimed map[string]*file, reads []*Read) {
	s.logs = slices.DeleteFunc(s.logs, func(l *log) bool {
		if !holdsFiles {
			l.release()
		}
		// A log that today's patterns do not name may be followed again.
		return l.file == nil && time.Since(l.lostAt) > rememberedFor && (l.Inode == "" || InodeOf(l.Path) != l.Inode)
	})
	maps.DeleteFunc(s.idle, func(id string, _ idleFile) bool { return unclaimed[id] == nil })
	maps.DeleteFunc(s.failures, func(id string, f *failure) bool {
		return f.last.Before(began) && !slices.ContainsFunc(reads, func(r *Read) bool { return r.log.id() == id })
	})
}

// Notes returns what has happened since it was last asked.
func (s *Set) Notes() (notes []Note) {
	notes, s.notes = s.notes, nil
	return notes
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

// Positions returns where each log stands that has no Read among reads.
// Unless all is set, it leaves out those that have not moved since Saved.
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
