package tail

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"trailctl/ingest"
	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A log is content that only grows. Rotation can move it from one file to another.
type log struct {
	trail.Source

	file      *file    // where it was last seen; nil once it is lost
	handle    *os.File // of that file, while it may be written to
	lostAt    time.Time
	movedAway bool // its file was moved out of sight

	seen     *fingerprint // nil until it is checked against its file
	plain    bool         // its file is not compressed or encoded
	checked  time.Time    // when all that was read was last compared with the file
	unsaved  bool         // its position has changed since it was stored in the vault
	finished bool         // its last line has had time to end
}

func (l *log) id() string { return cmp.Or(l.Inode, l.Path) }

// setFile notes that the log is in a file.
func (l *log) setFile(f *file) {
	l.unsaved = l.unsaved || l.Path != f.path || l.Inode != f.inode
	l.file, l.Path, l.Inode, l.lostAt = f, f.path, f.inode, time.Time{}
}

func (l *log) markLost() {
	l.release()
	l.file, l.lostAt, l.Followed.Stamp = nil, time.Now(), trail.Stamp{}
}

func (l *log) release() {
	if l.handle != nil {
		l.handle.Close()
		l.handle = nil
	}
}

func (l *log) view() (_ view, err error) {
	if l.handle == nil {
		l.handle, err = l.file.open()
	}
	return view{l.handle, l.file.info.Size()}, err
}

// head returns the start of the log, if that can be had.
func (l *log) head(ctx context.Context) (head []byte) {
	if l.seen != nil && l.seen.bytes > 0 {
		return l.seen.head
	}
	if l.file != nil {
		if v, err := l.view(); err == nil {
			head, _ = v.bytes(ctx, 0, edgeSize)
		}
	}
	return head
}

// needsReading reports whether the file changed, or has an abandoned last line.
func (l *log) needsReading() bool {
	return stampOf(l.file.info) != l.Followed.Stamp || l.hasAbandonedLine()
}

// hasAbandonedLine reports whether a last line was left unread, and its writer will not finish it now.
func (l *log) hasAbandonedLine() bool {
	return !l.finished && l.Followed.Next.Offset < l.ReadBytes && !l.mayGrow()
}

func (l *log) mayGrow() bool { return ingest.MayGrow(l.file.info.ModTime()) && !isDeleted(l.file.info) }

// isDue reports whether a check that reads so many bytes may be repeated yet.
// The pause keeps such checks under about 1% of the time.
func isDue(last time.Time, bytes int64) bool {
	const bytesPerSecond = 10 << 20
	return time.Since(last).Seconds() > float64(bytes)/bytesPerSecond
}

// isIn reports whether a file starts with all that was read of the log, and whether it has more.
// To save reading it all at each poll, the log's own file is usually compared only at the two ends.
func (l *log) isIn(ctx context.Context, v view) (is, more bool, err error) {
	if v.handle == l.handle && l.seen != nil && l.plain && v.size > l.ReadBytes && !isDue(l.checked, l.ReadBytes) {
		return l.seen.edgesHold(v.handle), true, nil
	}
	content, err := v.from(ctx, 0)
	if err != nil {
		return false, false, err
	}
	defer content.Close()
	found := newFingerprint()
	if _, err := io.Copy(found, io.LimitReader(content, l.ReadBytes)); err != nil || found.sum() != l.ReadSHA256 {
		return false, false, err
	}
	l.seen, l.plain, l.checked = found, content.Plain, time.Now()
	if _, err = io.ReadFull(content, make([]byte, 1)); errors.Is(err, io.EOF) {
		return true, false, nil
	}
	return true, true, err
}

func prefixOf(head []byte) ingest.Prefix {
	return ingest.Prefix{Bytes: int64(len(head)), SHA256: event.HashOf(head)}
}
