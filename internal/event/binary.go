package event

import (
	"encoding/binary"
	"errors"
)

// The binary forms below are those of docs/specification.md. A vault stores them.

// AppendNumber appends a zigzag varint.
func AppendNumber(dst []byte, n int64) []byte { return binary.AppendVarint(dst, n) }

// AppendText appends text behind its length.
func AppendText[T ~string | []byte](dst []byte, text T) []byte {
	return append(AppendNumber(dst, int64(len(text))), text...)
}

// AppendTime appends 0 for a null time, and otherwise 1 and its milliseconds.
func AppendTime(dst []byte, t Time) []byte {
	if !t.Valid {
		return AppendNumber(dst, 0)
	}
	return AppendNumber(AppendNumber(dst, 1), t.Millis)
}

// AppendContext appends the number of layers, and each one.
func AppendContext(dst []byte, c Context) []byte {
	dst = AppendNumber(dst, int64(len(c)))
	for i := range c {
		l := &c[i]
		dst = AppendText(AppendText(AppendText(dst, l.Transport), l.Host), l.Source)
		dst = AppendTime(AppendTime(dst, l.Time), l.Clock)
	}
	return dst
}

// AppendHash appends a hash as text of 32 bytes, or of none if there is no hash.
func AppendHash(dst []byte, h *Hash) []byte {
	if h == nil || h.IsZero() {
		return AppendNumber(dst, 0)
	}
	return AppendText(dst, h[:])
}

// ErrMalformed means that bytes are not what the Append functions write.
var ErrMalformed = errors.New("its binary form is malformed")

// A Decoder reads what the Append functions wrote. The text that it returns is
// part of its input. After a failure it returns zero values, and Err says so.
type Decoder struct {
	rest   string
	failed bool
}

// NewDecoder starts at the first byte of encoded.
func NewDecoder(encoded string) Decoder { return Decoder{rest: encoded} }

// Err returns ErrMalformed unless every byte was read, and no more.
func (d *Decoder) Err() error {
	if d.failed || d.rest != "" {
		return ErrMalformed
	}
	return nil
}

// More reports whether anything is left to read.
func (d *Decoder) More() bool { return d.rest != "" }

func (d *Decoder) fail() { d.rest, d.failed = "", true }

// Number reads what AppendNumber wrote.
func (d *Decoder) Number() int64 {
	if d.rest != "" && d.rest[0] < 0x80 { // most take one byte
		n := int64(d.rest[0])
		d.rest = d.rest[1:]
		return n>>1 ^ -(n & 1)
	}
	n, size := binary.Varint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// Below reads a number that must be at least 0 and less than limit.
func (d *Decoder) Below(limit int) int {
	n := d.Number()
	if n < 0 || n >= int64(limit) {
		d.fail()
		return 0
	}
	return int(n)
}

// Text reads what AppendText wrote.
func (d *Decoder) Text() (text string) {
	n := d.Below(len(d.rest))
	if n > len(d.rest) { // reading the length has shortened rest
		d.fail()
		return ""
	}
	text, d.rest = d.rest[:n], d.rest[n:]
	return text
}

// Time reads what AppendTime wrote.
func (d *Decoder) Time() Time {
	if d.Below(2) == 0 {
		return Time{}
	}
	return At(d.Number())
}

// Context reads what AppendContext wrote.
func (d *Decoder) Context() Context { return d.AppendLayers(nil) }

// AppendLayers is Context that adds to dst.
func (d *Decoder) AppendLayers(dst Context) Context {
	const maxLayers = 32
	for range d.Below(maxLayers) {
		dst = append(dst, Layer{Transport: Transport(d.Text()), Host: d.Text(), Source: d.Text(), Time: d.Time(), Clock: d.Time()})
	}
	return dst
}

// Hash reads what AppendHash wrote.
func (d *Decoder) Hash() (h Hash) {
	text := d.Text()
	d.failed = d.failed || text != "" && len(text) != len(h)
	copy(h[:], text)
	return h
}

// OptionalHash is Hash with nil for none.
func (d *Decoder) OptionalHash() *Hash {
	if h := d.Hash(); !h.IsZero() {
		return new(h)
	}
	return nil
}
