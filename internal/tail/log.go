package tail

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"trailctl/ingest"
	"trailctl/internal/event"
	"trailctl/internal/trail"
)

// A log is one run of content that only grows, in whichever file it is now.
type log struct {
	trail.Source

	file   *file    // where it was last seen; nil once it is lost
	handle *os.File // of that file, while it may be written to
	lostAt time.Time
	left   bool // its file was moved out of sight

	seen     *seen // nil until it is checked against its file
	plain    bool
	checked  time.Time
	unsaved  bool
	finished bool // its last line has had time to end
}

func (l *log) id() string { return (&file{path: l.Path, inode: l.Inode}).id() }

// settle notes that the log is in a file.
func (l *log) settle(f *file) {
	l.unsaved = l.unsaved || l.Path != f.path || l.Inode != f.inode
	l.file, l.Path, l.Inode, l.lostAt = f, f.path, f.inode, time.Time{}
}

func (l *log) lose() {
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

// hasNews reports whether the file changed, or has a last line that will not be finished now.
func (l *log) hasNews() bool { return stampOf(l.file.info) != l.Followed.Stamp || l.hasLastWords() }

func (l *log) hasLastWords() bool {
	return !l.finished && l.Followed.Next.Offset < l.ReadBytes && !l.mayGrow()
}

func (l *log) mayGrow() bool { return ingest.MayGrow(l.file.info.ModTime()) && !isDeleted(l.file.info) }

// isDue reports whether work that reads so many bytes may be done again, and take under 1% of the time.
func isDue(last time.Time, bytes int64) bool {
	const bytesPerSecond = 10 << 20
	return time.Since(last).Seconds() > float64(bytes)/bytesPerSecond
}

// isIn reports whether a file starts with all that was read of the log, and whether it has more.
// The log's own file is mostly judged by the edges of that.
func (l *log) isIn(ctx context.Context, v view) (is, more bool, err error) {
	if v.handle == l.handle && l.seen != nil && l.plain && v.size > l.ReadBytes && !isDue(l.checked, l.ReadBytes) {
		return l.seen.edgesHold(v.handle), true, nil
	}
	content, err := v.from(ctx, 0)
	if err != nil {
		return false, false, err
	}
	defer content.Close()
	found := newSeen()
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

// A Read is the part of one log that is new.
type Read struct {
	Name string
	Path string
	// Whole says that nothing of the log was read before.
	Whole bool

	set     *Set
	log     *log
	began   time.Time
	content ingest.Content
	seen    *seen
	growing bool
	source  trail.Source
}

// Open returns the input. Finish or Fail must follow.
func (r *Read) Open(ctx context.Context) (ingest.Input, error) {
	l := r.log
	r.began, r.seen, r.growing = time.Now(), l.seen.clone(), l.mayGrow()
	tail := &ingest.Tail{From: l.Followed.Next, Growing: r.growing}
	v, err := l.view()
	if err == nil && tail.From.Offset > 0 {
		tail.Head, err = v.bytes(ctx, 0, min(ingest.HeadSize, tail.From.Offset))
	}
	if err == nil {
		r.content, err = v.from(ctx, tail.From.Offset)
	}
	if err != nil {
		return ingest.Input{}, err
	}
	again := io.LimitReader(r.content, l.ReadBytes-tail.From.Offset)
	return ingest.Input{Name: r.Name, Size: -1, Reader: io.MultiReader(again, io.TeeReader(r.content, r.seen)), Tail: tail}, nil
}

// Growing reports whether the log's writer may be in the middle of a line.
func (r *Read) Growing() bool { return r.growing }

// Finish takes the account of what was read, and returns it with the log's new position.
func (r *Read) Finish(account trail.Source, next ingest.Resume) (trail.Source, error) {
	l := r.log
	if !holdsFiles {
		defer l.release()
	}
	if r.content.Close(); r.content.Plain && (!r.seen.edgesHold(l.handle) || !l.seen.edgesHold(l.handle)) {
		return account, ErrMoved
	}
	position := *l.Followed
	position.Next, position.Stamp = next, stampOf(l.file.info)
	position.Head = prefixOf(r.seen.head)
	r.source = trail.Source{
		Name: l.Name, Path: l.Path, Inode: l.Inode, Format: account.Format, Followed: &position,
		Bytes: r.seen.bytes, SHA256: r.seen.sum(), ReadBytes: r.seen.bytes, ReadSHA256: r.seen.sum(),
	}
	whole := r.source
	whole.Calls, whole.Others, whole.Skipped, whole.Recorded = account.Calls, account.Others, account.Skipped, account.Recorded
	return whole, nil
}

// Fail leaves the log out of the next polls for a while.
func (r *Read) Fail(err error) {
	r.set.fail(r.log.id(), r.log.file.name, err, max(r.set.pause, 10*time.Since(r.began)))
}

// Commit moves the log on, once what was read is in the vault.
func (r *Read) Commit() {
	l := r.log
	l.Source, l.seen, l.plain, l.finished, l.unsaved = r.source, r.seen, r.content.Plain, !r.growing, true
	delete(r.set.failures, l.id())
}
