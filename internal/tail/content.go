package tail

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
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

// A view is an open file up to the size that a poll saw.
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

// begins reports whether all of the content is at the start of another's, and how long it is.
func (v view) begins(ctx context.Context, other view) (begins bool, length int64, err error) {
	var sums [2]event.Hash
	limit := int64(1<<63 - 1)
	for i, side := range [...]view{v, other} {
		content, err := side.from(ctx, 0)
		if err != nil {
			return false, 0, err
		}
		digest := sha256.New()
		limit, err = io.Copy(digest, io.LimitReader(content, limit))
		if content.Close(); err != nil {
			return false, 0, err
		}
		digest.Sum(sums[i][:0])
	}
	return sums[0] == sums[1], limit, nil
}

// edgeSize is how much of each end of a log is remembered, to know it by without reading it.
const edgeSize = 256

// A seen is the content of a log as far as it was read.
type seen struct {
	bytes  int64
	digest hash.Cloner
	head   []byte
	end    []byte
}

func newSeen() *seen { return &seen{digest: sha256.New().(hash.Cloner)} }

func (s *seen) Write(p []byte) (int, error) {
	s.bytes += int64(len(p))
	s.head = append(s.head, p[:min(len(p), edgeSize-len(s.head))]...)
	s.end = append(s.end, p[max(0, len(p)-edgeSize):]...)
	s.end = s.end[max(0, len(s.end)-edgeSize):]
	return s.digest.Write(p)
}

func (s *seen) sum() event.Hash { return event.Hash(s.digest.Sum(nil)) }

func (s *seen) clone() *seen {
	digest, _ := s.digest.Clone() // SHA-256 can always be cloned
	return &seen{s.bytes, digest, bytes.Clone(s.head), bytes.Clone(s.end)}
}

// edgesHold reports whether a plain file still starts and ends, where it was read, as it did.
func (s *seen) edgesHold(handle *os.File) bool {
	holds := func(edge []byte, at int64) bool {
		now := make([]byte, len(edge))
		_, err := handle.ReadAt(now, at)
		return err == nil && bytes.Equal(now, edge)
	}
	return holds(s.head, 0) && holds(s.end, s.bytes-int64(len(s.end)))
}
