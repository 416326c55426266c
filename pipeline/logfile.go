package pipeline

import (
	"cmp"
	"crypto/sha256"
	"hash"
	"path/filepath"
	"slices"

	"trailctl/ingest"
	"trailctl/internal/event"
	"trailctl/internal/tail"
	"trailctl/internal/trail"
)

// A logFile tells which events with no time an earlier run has read. Nothing in such
// an event tells it from a repeat, so it is known only as part of the same log:
// one with the same events, or the same file grown longer.
type logFile struct {
	trail.Source // as far as it is known

	earlier  []trail.Source
	prefixes []trail.Source // those of earlier that the content has not yet reached, shortest first
	digest   hash.Hash
	read     int64

	grown   int64        // how many bytes of it were read before
	alike   trail.Source // the longest other log that it starts like
	untimed bool

	// coversNothing marks a pull by index time. It has only some events of the time that it spans.
	coversNothing bool

	// startsAlike is the name of alike, if calls from the shared start were stored again.
	startsAlike string
}

func newLogFile(in ingest.Input, earlier []trail.Source) *logFile {
	f := &logFile{earlier: earlier, digest: sha256.New()}
	switch {
	case in.Reader != nil:
	case in.Name == "-":
		f.Inode = tail.InodeOf("/dev/stdin")
	default:
		f.Path, _ = filepath.Abs(in.Name) // without it the inode must do
		f.Inode = tail.InodeOf(in.Name)
	}
	f.Name = in.Name
	f.prefixes = slices.DeleteFunc(slices.Clone(earlier), func(s trail.Source) bool { return s.ReadBytes == 0 })
	slices.SortFunc(f.prefixes, func(a, b trail.Source) int { return cmp.Compare(a.ReadBytes, b.ReadBytes) })
	return f
}

// Write takes the file's content, and compares its start with the earlier logs.
func (f *logFile) Write(content []byte) (int, error) {
	for rest := content; len(rest) > 0 && len(f.prefixes) > 0; {
		n := min(int64(len(rest)), f.prefixes[0].ReadBytes-f.read)
		f.digest.Write(rest[:n])
		rest, f.read = rest[n:], f.read+n
		for len(f.prefixes) > 0 && f.prefixes[0].ReadBytes == f.read {
			f.compareStart(f.prefixes[0])
			f.prefixes = f.prefixes[1:]
		}
	}
	return len(content), nil
}

// compareStart notes whether the bytes so far are those that were read of an earlier log.
func (f *logFile) compareStart(earlier trail.Source) {
	switch {
	case event.Hash(f.digest.Sum(nil)) != earlier.ReadSHA256:
	case f.isSameFile(earlier):
		f.grown = max(f.grown, earlier.Stored())
	default:
		f.alike = earlier
	}
}

func (f *logFile) isSameFile(earlier trail.Source) bool {
	if len(earlier.Logs) == 0 && earlier.Followed == nil { // format 1 kept only the name
		return filepath.Base(earlier.Name) == filepath.Base(f.Name)
	}
	return f.Path != "" && f.Path == earlier.Path || f.Inode != "" && f.Inode == earlier.Inode
}

// noteEntry is told of each entry that is read.
func (f *logFile) noteEntry(e *event.Entry) {
	for _, ev := range e.Events() {
		f.untimed = f.untimed || ev.Exists() && !ev.StatedTime().Valid
	}
}

// finishLog takes the sum of a log's event hashes. The function that it returns
// reports whether an event of that log has no time and was read before.
func (f *logFile) finishLog(sum event.Hash) func(*event.Event) bool {
	same := slices.Contains(f.Logs, sum) || slices.ContainsFunc(f.earlier, func(s trail.Source) bool { return slices.Contains(s.Logs, sum) })
	f.Logs = append(f.Logs, sum)
	return func(e *event.Event) bool {
		untimed := !e.StatedTime().Valid || slices.ContainsFunc(e.Readings, func(r event.Reading) bool { return !r.Time.Valid })
		return untimed && (same || e.Offset < f.grown)
	}
}

// noteStored is told of each entry that is stored as new.
func (f *logFile) noteStored(e *event.Entry) {
	if e.Kind == event.Call && !e.Request.Time.Valid && e.Request.Offset < f.alike.ReadBytes {
		f.startsAlike = f.alike.Name
	}
}

// source returns the manifest's account of the file.
func (f *logFile) source(read ingest.Source) trail.Source {
	s := trail.Source{
		Name: read.Name, Bytes: read.Bytes, SHA256: read.SHA256, Format: read.Format,
		Calls: read.Calls, Others: read.Others, Skipped: read.Skipped, Logs: f.Logs, Cursor: f.Cursor,
	}
	if f.untimed {
		s.Path, s.Inode, s.ReadBytes, s.ReadSHA256 = f.Path, f.Inode, read.Read.Bytes, read.Read.SHA256
	}
	return s
}
