package tail

import (
	"context"
	"io"
	"time"

	"trailctl/ingest"
	"trailctl/internal/trail"
)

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
	seen    *fingerprint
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
	// The fingerprint already has the bytes that are read again, such as a half-written line.
	again := io.LimitReader(r.content, l.ReadBytes-tail.From.Offset)
	return ingest.Input{Name: r.Name, Size: -1, Reader: io.MultiReader(again, io.TeeReader(r.content, r.seen)), Tail: tail}, nil
}

// Growing reports whether the log's writer may be in the middle of a line.
func (r *Read) Growing() bool { return r.growing }

// Finish takes the account of what was read, and returns it with the log's new position.
func (r *Read) Finish(account trail.Source, next ingest.Resume) (trail.Source, error) {
	l := r.log
	defer r.release()
	r.content.Close()
	if r.content.Plain && (!r.seen.edgesHold(l.handle) || !l.seen.edgesHold(l.handle)) {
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
	r.release()
	r.set.fail(r.log.id(), r.log.file.name, err, max(r.set.pause, 10*time.Since(r.began)))
}

// Commit moves the log on, once what was read is in the vault.
func (r *Read) Commit() {
	l := r.log
	l.Source, l.seen, l.plain = r.source, r.seen, r.content.Plain
	l.finished, l.unsaved = !r.growing, true
	delete(r.set.failures, l.id())
}

// release closes the file, on a system where it is not held between polls.
func (r *Read) release() {
	if !holdsFiles {
		r.log.release()
	}
}
