package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
)

var errExpansion = fmt.Errorf("it decompresses to more than the limit of %d times its size; if you trust it, decompress it first", MaxExpansion)

// A meter counts and hashes the bytes of an input as they are stored.
type meter struct {
	ctx    context.Context
	r      io.Reader
	bytes  int64
	digest hash.Hash
	err    error
}

func newMeter(ctx context.Context, r io.Reader) *meter {
	return &meter{ctx: ctx, r: r, digest: sha256.New()}
}

func (m *meter) Read(p []byte) (n int, err error) {
	if m.err = cmp.Or(m.err, m.ctx.Err()); m.err != nil {
		return 0, m.err
	}
	n, m.err = m.r.Read(p)
	m.bytes += int64(n)
	m.digest.Write(p[:n])
	return n, m.err
}

func (m *meter) failed() bool { return m.err != nil && !errors.Is(m.err, io.EOF) }

// content is an input decompressed and in UTF-8.
type content struct {
	*bufio.Reader
	stored     *meter
	encoding   []string // such as gzip and UTF-16
	compressed bool
	macLines   bool
	damage     error // why the compressed stream ended early
	close      func()
}

func (c *content) startsWith(magic string) bool {
	start, _ := c.Peek(len(magic)) // a failure comes again with the next read
	return string(start) == magic
}

func (c *content) wrap(encoding string, r io.Reader) {
	c.Reader, c.encoding = bufio.NewReader(r), append(c.encoding, encoding)
}

func (c *content) decompress(encoding string, r io.Reader) {
	c.compressed = true
	c.wrap(encoding, &inflater{r: r, content: c})
}

func plainContent(stored *meter) *content {
	return &content{Reader: bufio.NewReaderSize(stored, 32<<10), stored: stored, close: func() {}}
}

// decode recognises the compression, the character encoding and the line endings from the first bytes.
func (c *content) decode() error {
	switch {
	case c.startsWith("\x1f\x8b"):
		r, err := gzip.NewReader(c.Reader)
		if err != nil {
			return fmt.Errorf("its gzip header is damaged: %w", err)
		}
		c.decompress("gzip", r)
	case c.startsWith("\x28\xb5\x2f\xfd") || c.startsWith("\x50\x2a\x4d\x18"): // a frame, or a skippable frame
		r, err := zstd.NewReader(c.Reader, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxWindow))
		if err != nil {
			return err
		}
		c.close = r.Close
		c.decompress("zstd", r)
	}
	if c.startsWith("\xff\xfe") || c.startsWith("\xfe\xff") {
		c.wrap("UTF-16", unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(c.Reader))
	}
	if start, _ := c.Peek(4096); hasMacLines(start) {
		c.Reader, c.macLines = bufio.NewReader(macLines{c.Reader}), true
	}
	return nil
}

func hasMacLines(start []byte) bool {
	return bytes.Contains(bytes.TrimRight(start, "\r"), []byte("\r")) && !bytes.ContainsAny(start, "\n\x00")
}

// macLines reads text whose lines end with CR alone, as Excel for Mac can save it.
type macLines struct{ r io.Reader }

func (m macLines) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	for i, c := range p[:n] {
		if c == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}

// An inflater limits how far compressed data may expand. Data that is cut off ends with io.EOF, and sets damage.
type inflater struct {
	r       io.Reader
	content *content
	bytes   int64
	err     error
}

func (f *inflater) Read(p []byte) (n int, err error) {
	if f.err != nil {
		return 0, f.err
	}
	n, err = f.r.Read(p)
	f.bytes += int64(n)
	stored := f.content.stored
	switch {
	case f.bytes > MaxEventSize+MaxExpansion*stored.bytes:
		err = errExpansion
	case err == nil || errors.Is(err, io.EOF) || stored.failed():
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrHeader) || errors.Is(err, zstd.ErrMagicMismatch):
		f.content.damage, err = err, io.EOF
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		err = fmt.Errorf("it needs a zstd window larger than the limit of %d MiB; decompress it first", MaxWindow>>20)
	default:
		err = fmt.Errorf("its compressed data is damaged (%w); copy or export it again", err)
	}
	f.err = err
	return n, err
}
