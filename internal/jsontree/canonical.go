package jsontree

import (
	"cmp"
	"encoding/binary"
	"encoding/json/jsontext"
	"slices"
	"strconv"
	"unicode/utf8"
)

// A member is an object's child while the keys are being sorted.
type member struct {
	head uint64 // the key's first eight bytes, by rank
	node uint32
}

// AppendCanonical appends v's RFC 8785 form, with integers keeping all their
// digits. It reports false if there is none: v has a repeated key, a lone
// surrogate or invalid UTF-8, or Parse failed.
func (v Value) AppendCanonical(dst []byte) ([]byte, bool) {
	if v.tree == nil || v.tree.err != nil || !v.tree.validUTF8 && !utf8.Valid(v.Raw()) {
		return dst, false
	}
	v.tree.validUTF8 = v.tree.validUTF8 || v.index == 0
	v.tree.order = v.tree.order[:0]
	return v.tree.canonical(dst, v.index)
}

func (t *Tree) canonical(dst []byte, index uint32) (_ []byte, ok bool) {
	n := &t.nodes[index]
	raw := t.src[n.start:n.end]
	switch {
	case raw[0] == '{':
		return t.canonicalObject(dst, index)
	case raw[0] == '[':
		dst = append(dst, '[')
		for i := index + 1; i < n.next; i = t.nodes[i].next {
			if i > index+1 {
				dst = append(dst, ',')
			}
			if dst, ok = t.canonical(dst, i); !ok {
				return dst, false
			}
		}
		return append(dst, ']'), true
	case n.flags&respelled == 0:
		return append(dst, raw...), true
	case raw[0] == '"':
		t.scratch = appendUnescaped(t.scratch[:0], raw[1:len(raw)-1])
		dst, err := jsontext.AppendQuote(dst, t.scratch)
		return dst, err == nil
	}
	if f, err := strconv.ParseFloat(string(raw), 64); err == nil && f != 0 {
		return jsontext.AppendFloat(dst, f, 64), true
	}
	// Zero and overflow have rules of their own.
	dst, err := jsontext.AppendFormat(dst, raw, jsontext.CanonicalizeRawFloats(true))
	return dst, err == nil
}

func (t *Tree) canonicalObject(dst []byte, index uint32) (_ []byte, ok bool) {
	base := len(t.order)
	for i, end := index+1, t.nodes[index].next; i < end; i = t.nodes[i].next {
		t.order = append(t.order, member{head(t.key(&t.nodes[i])), i})
	}
	members := t.order[base:]
	slices.SortFunc(members, t.compare)
	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			if members[i-1].head == m.head && t.compare(members[i-1], m) == 0 {
				return dst, false
			}
			dst = append(dst, ',')
		}
		if n := &t.nodes[m.node]; n.flags&keyEscaped == 0 {
			dst = append(dst, t.src[n.key-1:n.keyEnd+1]...)
		} else {
			var err error
			if dst, err = jsontext.AppendQuote(dst, t.key(n)); err != nil {
				return dst, false
			}
		}
		if dst, ok = t.canonical(append(dst, ':'), m.node); !ok {
			return dst, false
		}
	}
	t.order = t.order[:base]
	return append(dst, '}'), true
}

// rank orders UTF-8 bytes so that keys sort by UTF-16 code unit: U+E000 to
// U+FFFF, which start with 0xEE and 0xEF, come after the four-byte characters.
func rank(c byte) byte {
	if c == 0xee || c == 0xef {
		return c + 0x10
	}
	return c
}

func head(key []byte) uint64 {
	var first [8]byte
	for i := range min(len(key), 8) {
		first[i] = rank(key[i])
	}
	return binary.BigEndian.Uint64(first[:])
}

func (t *Tree) compare(a, b member) int {
	if a.head != b.head {
		return cmp.Compare(a.head, b.head)
	}
	x, y := t.key(&t.nodes[a.node]), t.key(&t.nodes[b.node])
	for i := range min(len(x), len(y)) {
		if x[i] != y[i] {
			return cmp.Compare(rank(x[i]), rank(y[i]))
		}
	}
	return cmp.Compare(len(x), len(y))
}
