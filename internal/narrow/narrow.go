// Package narrow keeps long lists of numbers in little memory.
//
// Numbers that stand near each other in a list are mostly near in value: times,
// lines, and places in a table. So each piece of a [List] keeps only their
// distances from one base, in as few bytes as the farthest needs. Nothing is lost.
package narrow

// A List is a sequence of numbers that grows without being copied. The zero List is
// empty. A stretch of zeros takes no room. Many can read it at once, if none writes.
type List struct {
	pieces []piece
	length int
}

const pieceLength = 1 << 10

// A piece has a code for each of its numbers, all of one width and little-endian.
type piece struct {
	base  int64 // the first number that was not zero
	codes []byte
}

// Len returns one more than the last place that was set.
func (l *List) Len() int { return l.length }

// At returns the number at place i, which is zero if none was set.
func (l *List) At(i int) int64 {
	if i >= l.length {
		return 0
	}
	p := &l.pieces[uint(i)/pieceLength]
	return p.decode(p.code(uint(i) % pieceLength))
}

// Add appends a number.
func (l *List) Add(n int64) { l.Set(l.length, n) }

// Set puts a number at place i, which can be past the end.
func (l *List) Set(i int, n int64) {
	for len(l.pieces) <= i/pieceLength {
		l.pieces = append(l.pieces, piece{})
	}
	l.length = max(l.length, i+1)
	p := &l.pieces[uint(i)/pieceLength]
	if p.codes == nil {
		p.base = n
	}
	code := p.encode(n)
	for code>>(8*p.width()) != 0 {
		p.widen()
	}
	p.setCode(uint(i)%pieceLength, code)
}

// Truncate drops the numbers from place length on, and keeps their room.
func (l *List) Truncate(length int) {
	for ; l.length > length; l.length-- {
		l.Set(l.length-1, 0)
	}
}

func (p *piece) width() uint { return uint(len(p.codes)) / pieceLength }

func (p *piece) code(i uint) (code uint64) {
	width := p.width()
	for k, b := range p.codes[i*width:][:width] {
		code |= uint64(b) << (8 * uint(k))
	}
	return code
}

func (p *piece) setCode(i uint, code uint64) {
	width := p.width()
	for k := range width {
		p.codes[i*width+k] = byte(code >> (8 * k))
	}
}

func (p *piece) widen() {
	wider := piece{p.base, make([]byte, len(p.codes)+pieceLength)}
	for i := uint(0); p.codes != nil && i < pieceLength; i++ {
		wider.setCode(i, p.code(i))
	}
	*p = wider
}

// encode gives zero the code 0, and counts all other numbers from 1 by their distance from the base.
func (p *piece) encode(n int64) uint64 {
	code := p.distance(n)
	switch {
	case n == 0:
		return 0
	case code < p.distance(0):
		return code + 1
	}
	return code
}

func (p *piece) decode(code uint64) int64 {
	switch {
	case code == 0:
		return 0
	case code <= p.distance(0):
		code--
	}
	return p.base + (int64(code>>1) ^ -int64(code&1))
}

// distance counts the base as 0, and then the numbers below and above it in turn.
func (p *piece) distance(n int64) uint64 {
	d := n - p.base
	return uint64(d<<1 ^ d>>63)
}
