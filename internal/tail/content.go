package tail

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"math"
	"os"

	"trailctl/ingest"
	"trailctl/internal/disk"
	"trailctl/internal/event"
)

// ErrMoved means that a file was replaced, cut or rewritten just as it was read. The next poll sorts that out.
var ErrMoved = errors.New("it changed while it was being read")

func (f *file) open() (*os.File, error) {
	handle, err := disk.OpenLog(f.path, os.O_RDONLY, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil, ErrMoved
	} else if err != nil {
		return nil, err
	}
	if info, err := handle.Stat(); err != nil || !os.SameFile(info, f.info) {
		handle.Close()
		return nil, ErrMoved
	}
	return handle, nil
}

// A view is an open file, cut at the size that it had when it was listed.
type view struct {
	handle *os.File
	size   int64
}

// from returns the content from an offset on.
func (v view) from(ctx context.Context, offset int64) (ingest.Content, error) {
	content, err := ingest.OpenContent(ctx, io.NewSectionReader(v.handle, 0, v.size))
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF): // a compressor has only begun
		content.Reader, err = bytes.NewReader(nil), nil
	case err != nil:
	case content.Plain:
		content.Reader = io.NewSectionReader(v.handle, offset, max(0, v.size-offset))
	default:
		_, err = io.Copy(io.Discard, io.LimitReader(content, offset))
	}
	return content, err
}

// bytes returns up to n bytes of the content.
func (v view) bytes(ctx context.Context, offset, n int64) ([]byte, error) {
	content, err := v.from(ctx, offset)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(io.LimitReader(content, n))
}

// sum hashes up to limit bytes of the content, and returns how many there were.
func (v view) sum(ctx context.Context, limit int64) (event.Hash, int64, error) {
	content, err := v.from(ctx, 0)
	if err != nil {
		return event.Hash{}, 0, err
	}
	defer content.Close()
	digest := sha256.New()
	length, err := io.Copy(digest, io.LimitReader(content, limit))
	return event.Hash(digest.Sum(nil)), length, err
}

// isPrefixOf reports whether other's content starts with all of v's, and returns the length of v's.
func (v view) isPrefixOf(ctx context.Context, other view) (is bool, length int64, err error) {
	own, length, err := v.sum(ctx, math.MaxInt64)
	if err != nil {
		return false, 0, err
	}
	start, _, err := other.sum(ctx, length)
	return err == nil && own == start, length, err
}

// edgeSize is how much of each end of a log is kept, to recognise the log without reading all of it.
const edgeSize = 256

// A fingerprint identifies the content of a log as far as it was read.
type fingerprint struct {
	bytes  int64
	digest hash.Cloner
	head   []byte
	end    []byte
}

func newFingerprint() *fingerprint { return &fingerprint{digest: sha256.New().(hash.Cloner)} }

func (s *fingerprint) Write(p []byte) (int, error) {
	s.bytes += int64(len(p))
	s.head = append(s.head, p[:min(len(p), edgeSize-len(s.head))]...)
	s.end = append(s.end, p[max(0, len(p)-edgeSize):]...)
	s.end = s.end[max(0, len(s.end)-edgeSize):]
	return s.digest.Write(p)
}

func (s *fingerprint) sum() event.Hash { return event.Hash(s.digest.Sum(nil)) }

func (s *fingerprint) clone() *fingerprint {
	digest, _ := s.digest.Clone() // SHA-256 can always be cloned
	return &fingerprint{s.bytes, digest, bytes.Clone(s.head), bytes.Clone(s.end)}
}

// edgesHold reports whether a plain file still starts and ends, where it was read, as it did.
func (s *fingerprint) edgesHold(handle *os.File) bool {
	holds := func(edge []byte, at int64) bool {
		now := make([]byte, len(edge))
		_, err := handle.ReadAt(now, at)
		return err == nil && bytes.Equal(now, edge)
	}
	return holds(s.head, 0) && holds(s.end, s.bytes-int64(len(s.end)))
}
