package container

import (
	"bytes"
	"crypto/sha256"
	"hash"
	"io"
)

const (
	readSize  = 256 << 10
	maxPieces = 2048 // in one chunk
)

// A cursor walks a stream and gathers pieces into chunks. It never reuses a
// buffer, so a piece stays valid for good.
type cursor struct {
	r    io.Reader
	emit func([]Piece) error
	err  error // the first failure, after which the stream seems to end
	eof  bool

	buf    []byte
	pos    int
	offset int64 // of buf[0]
	line   int64 // of buf[pos]
	pieces []Piece
	nuls   int // how many NUL bytes stand right before pos

	digest hash.Hash // of all before buf
	whole  int64     // where the last whole entry ends
	sum    [32]byte  // of all before whole, once that has left buf
}

func newCursor(r io.Reader, emit func([]Piece) error) *cursor {
	return &cursor{r: r, emit: emit, line: 1, digest: sha256.New(), sum: sha256.Sum256(nil)}
}

// rest returns what has been read and not yet passed.
func (c *cursor) rest() []byte { return c.buf[c.pos:] }

// more makes rest longer, or finds the end. It reports false if neither can be done.
func (c *cursor) more() bool {
	if c.eof {
		return false
	}
	c.flush()
	kept := c.rest()
	if c.err == nil && len(kept) > MaxEventSize+readSize/2 {
		c.err = ErrTooLarge
	}
	if c.err != nil {
		c.eof = true
		return false
	}
	c.digestPassed()
	c.buf = make([]byte, min(max(readSize+len(kept), 2*len(kept)), MaxEventSize+readSize))
	n := copy(c.buf, kept)
	for n < len(c.buf) && !c.eof {
		read, err := c.r.Read(c.buf[n:])
		n += read
		c.eof = err != nil
		if err != io.EOF {
			c.err = err
		}
	}
	c.buf = c.buf[:n]
	return true
}

// peek returns rest, with at least n bytes unless the stream ends first.
func (c *cursor) peek(n int) []byte {
	for len(c.rest()) < n && c.more() {
	}
	return c.rest()
}

// find returns the offset in rest just past the next sep. At the end of the
// stream it returns the length of rest, and false.
func (c *cursor) find(from int, sep string) (int, bool) {
	for {
		if i := bytes.Index(c.rest()[from:], []byte(sep)); i >= 0 {
			return from + i + len(sep), true
		}
		if !c.more() {
			return len(c.rest()), false
		}
	}
}

func (c *cursor) skip(n int) {
	c.line += int64(bytes.Count(c.buf[c.pos:c.pos+n], []byte("\n")))
	c.pos, c.nuls = c.pos+n, 0
}

// take makes a piece of the next n bytes.
func (c *cursor) take(n int, t *table) {
	text := trimEnding(c.buf[c.pos : c.pos+n])
	if len(text) > MaxEventSize && c.err == nil {
		c.err = ErrTooLarge
	}
	if c.err != nil {
		c.buf, c.eof = c.buf[:c.pos], true
		return
	}
	c.add(text, t)
	c.skip(n)
	c.whole = c.offset + int64(c.pos)
}

func (c *cursor) add(text []byte, t *table) {
	c.pieces = append(c.pieces, Piece{Text: text, Line: c.line, Offset: c.offset + int64(c.pos), nuls: c.nuls, table: t})
	if len(c.pieces) == maxPieces {
		c.flush()
	}
}

func (c *cursor) flush() {
	if len(c.pieces) > 0 && c.err == nil {
		c.err = c.emit(c.pieces)
		c.pieces = make([]Piece, 0, len(c.pieces)+len(c.pieces)/8)
	}
}

// digestPassed hashes and drops the bytes before pos.
func (c *cursor) digestPassed() {
	passed := c.buf[:c.pos]
	if n := c.whole - c.offset; n > 0 {
		c.digest.Write(passed[:n])
		c.digest.Sum(c.sum[:0])
		passed = passed[n:]
	}
	c.digest.Write(passed)
	c.buf, c.offset, c.pos = c.rest(), c.offset+int64(c.pos), 0
}

// trimEnding cuts off line endings, and the capacity beyond them.
func trimEnding(b []byte) []byte {
	n := len(b)
	for n > 0 && (b[n-1] == '\n' || b[n-1] == '\r') {
		n--
	}
	return b[:n:n]
}
