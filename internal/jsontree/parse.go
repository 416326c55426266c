// Package jsontree indexes a JSON text in one pass, so that its fields can be
// looked up and its RFC 8785 form written without reading it again.
//
// Unlike a general decoder it accepts repeated keys, lone surrogates and
// invalid UTF-8, and keeps what it read before a syntax error: an odd log line
// must still be mapped. Its canonical form is jsontext's, and is fuzzed against it.
package jsontree

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

// The limits of one text. They bound the stack and the index.
const (
	MaxDepth  = 10_000
	MaxValues = 4_000_000
)

// The reasons why a text cannot be read. None quotes the text.
var (
	ErrCut     = errors.New("its JSON is cut short")
	ErrSyntax  = errors.New("its JSON is malformed")
	ErrTooDeep = fmt.Errorf("its JSON is nested deeper than the limit of %d levels", MaxDepth)
	ErrTooMany = fmt.Errorf("its JSON has more than the limit of %d values", MaxValues)
)

// A Tree is the index of one text. The zero Tree is ready for Parse, and
// reusing one saves allocations.
type Tree struct {
	src       []byte
	nodes     []node // in the order of the text
	keys      []byte // the keys that had escapes, decoded
	err       error
	validUTF8 bool // the root, and so every value, is known to be UTF-8

	order   []member // AppendCanonical's stack
	scratch []byte
}

type node struct {
	key, keyEnd uint32 // in src without the quotes, or in keys
	start, end  uint32
	next        uint32 // the first node that is not inside this one
	flags       uint8
}

const (
	escaped    = 1 << iota // a string with a backslash
	respelled              // a string or number whose canonical form may differ
	keyEscaped             // the key is in Tree.keys
)

// Parse reads the first value of src, which must be under 4 GiB, and returns
// the offset of its end. After an error the tree holds the values that were
// whole, inside the objects and arrays that were still open. Values of an
// earlier Parse become invalid.
func (t *Tree) Parse(src []byte) (end int, err error) {
	t.src, t.nodes, t.keys, t.err, t.validUTF8 = src, t.nodes[:0], t.keys[:0], nil, false
	end = t.value(SkipSpace(src, 0), 0, 0, 0, 0)
	return end, t.err
}

// ParseAll is Parse for a text that must hold one value and nothing more.
func (t *Tree) ParseAll(src []byte) error {
	end, err := t.Parse(src)
	if err == nil && SkipSpace(src, end) < len(src) {
		return ErrSyntax
	}
	return err
}

// SkipSpace returns the offset of the first byte from i on that is not JSON white space.
func SkipSpace(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\r' || b[i] == '\t') {
		i++
	}
	return i
}

func (t *Tree) fail(i int) int {
	t.err = ErrSyntax
	if i >= len(t.src) {
		t.err = ErrCut
	}
	return min(i, len(t.src))
}

func (t *Tree) value(i, depth int, key, keyEnd uint32, flags uint8) int {
	if i >= len(t.src) {
		return t.fail(i)
	}
	self := len(t.nodes)
	if self == MaxValues {
		t.err = ErrTooMany
		return i
	}
	if self == cap(t.nodes) { // append would grow a long index in small steps, and leave much garbage
		t.nodes = slices.Grow(t.nodes, self)
	}
	var end int
	var found uint8
	switch t.src[i] {
	case '"':
		end, found = t.text(i + 1)
	case '{', '[':
		t.nodes = append(t.nodes, node{key: key, keyEnd: keyEnd, start: uint32(i), flags: flags})
		end = t.children(i, depth+1)
		t.nodes[self].end, t.nodes[self].next = uint32(end), uint32(len(t.nodes))
		return end
	case 't':
		end = t.literal(i, "true")
	case 'f':
		end = t.literal(i, "false")
	case 'n':
		end = t.literal(i, "null")
	default:
		if end, found = t.number(i); end == len(t.src) && depth > 0 {
			t.fail(end) // more digits may have followed
		}
	}
	if t.err == nil {
		t.nodes = append(t.nodes, node{})
		n := &t.nodes[self]
		n.key, n.keyEnd, n.start, n.end, n.next, n.flags = key, keyEnd, uint32(i), uint32(end), uint32(self+1), flags|found
	}
	return end
}

// children reads the object or array that opens at i.
func (t *Tree) children(i, depth int) int {
	if depth > MaxDepth {
		t.err = ErrTooDeep
		return i + 1
	}
	src := t.src
	closer := src[i] + 2 // '}' or ']'
	if i = SkipSpace(src, i+1); i < len(src) && src[i] == closer {
		return i + 1
	}
	for {
		var key, keyEnd int
		var flags uint8
		if closer == '}' {
			if i >= len(src) || src[i] != '"' {
				return t.fail(i)
			}
			key = i + 1
			if i, flags = t.text(key); t.err != nil {
				return i
			}
			keyEnd = i - 1
			if flags != 0 {
				from := len(t.keys)
				t.keys = appendUnescaped(t.keys, src[key:keyEnd])
				key, keyEnd, flags = from, len(t.keys), keyEscaped
			}
			if i = SkipSpace(src, i); i >= len(src) || src[i] != ':' {
				return t.fail(i)
			}
			i = SkipSpace(src, i+1)
		}
		if i = t.value(i, depth, uint32(key), uint32(keyEnd), flags); t.err != nil {
			return i
		}
		switch i = SkipSpace(src, i); {
		case i < len(src) && src[i] == ',':
			i = SkipSpace(src, i+1)
		case i < len(src) && src[i] == closer:
			return i + 1
		default:
			return t.fail(i)
		}
	}
}

// NextSpecial returns the offset of the first quote, backslash or control
// character from i on, or len(b).
func NextSpecial(b []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(b); i += 8 {
		w := binary.LittleEndian.Uint64(b[i:])
		// Eight bytes at once: a subtraction sets the high bit of a byte that was below its operand.
		// Flipping bit 1 turns the quote into 0x20, so one test finds it and the control characters.
		if hit := (((w ^ ones*2) - ones*0x21) | ((w ^ ones*'\\') - ones)) &^ w & highs; hit != 0 {
			return i + bits.TrailingZeros64(hit)/8
		}
	}
	for i < len(b) && b[i] != '"' && b[i] != '\\' && b[i] >= ' ' {
		i++
	}
	return i
}

// text reads the string whose content starts at i.
func (t *Tree) text(i int) (end int, flags uint8) {
	src := t.src
	for {
		i = NextSpecial(src, i)
		switch {
		case i >= len(src) || src[i] < ' ':
			return t.fail(i), 0
		case src[i] == '"':
			return i + 1, flags
		case i+1 == len(src):
			return t.fail(i + 1), 0
		}
		flags |= escaped
		switch src[i+1] {
		case '"', '\\', 'b', 'f', 'n', 'r', 't':
		case '/':
			flags |= respelled
		case 'u':
			flags |= respelled
			for j := i + 2; j < i+6; j++ {
				if j >= len(src) || hexDigit(src[j]) < 0 {
					return t.fail(j), 0
				}
			}
		default:
			return t.fail(i), 0
		}
		i += 2
	}
}

func (t *Tree) literal(i int, word string) int {
	for j := range len(word) {
		if i+j >= len(t.src) || t.src[i+j] != word[j] {
			return t.fail(i + j)
		}
	}
	return i + len(word)
}

func (t *Tree) number(i int) (end int, flags uint8) {
	at := func(i int, a, b byte) bool { // whether the byte at i is a or b
		return t.err == nil && i < len(t.src) && (t.src[i] == a || t.src[i] == b)
	}
	if at(i, '-', '-') {
		i, flags = i+1, respelled // for -0
	}
	if at(i, '0', '0') {
		i++
	} else {
		i, flags = t.digits(i), 0
	}
	if at(i, '.', '.') {
		i, flags = t.digits(i+1), respelled
	}
	if at(i, 'e', 'E') {
		i++
		if at(i, '+', '-') {
			i++
		}
		i, flags = t.digits(i), respelled
	}
	return i, flags
}

func (t *Tree) digits(i int) int {
	from := i
	for i < len(t.src) && t.src[i]-'0' <= 9 {
		i++
	}
	if i == from {
		return t.fail(i)
	}
	return i
}
