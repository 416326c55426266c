package jsontree

import (
	"iter"
	"unicode/utf16"
	"unicode/utf8"
)

// A Value is a place in a Tree. The zero Value is absent: it has no kind, text or children.
type Value struct {
	tree  *Tree
	index uint32
}

// A Kind is the type of a Value.
type Kind byte

// The kinds.
const (
	Absent Kind = 0
	Null   Kind = 'n'
	False  Kind = 'f'
	True   Kind = 't'
	Number Kind = '0'
	String Kind = '"'
	Object Kind = '{'
	Array  Kind = '['
)

// Root returns the value that Parse read.
func (t *Tree) Root() Value {
	if len(t.nodes) == 0 {
		return Value{}
	}
	return Value{tree: t}
}

// Kind returns v's type.
func (v Value) Kind() Kind {
	if v.tree == nil {
		return Absent
	}
	first := v.tree.src[v.tree.nodes[v.index].start]
	if first == '-' || first-'0' <= 9 {
		return Number
	}
	return Kind(first)
}

// Exists reports whether v is in the text, if only as null.
func (v Value) Exists() bool { return v.tree != nil }

// Raw returns v as it is written.
func (v Value) Raw() []byte {
	if v.tree == nil {
		return nil
	}
	n := &v.tree.nodes[v.index]
	return v.tree.src[n.start:n.end:n.end]
}

// Offset returns where v starts in the text.
func (v Value) Offset() int { return int(v.tree.nodes[v.index].start) }

// Key returns the decoded name of an object's member. It is valid until the next Parse.
func (v Value) Key() []byte { return v.tree.key(&v.tree.nodes[v.index]) }

func (t *Tree) key(n *node) []byte {
	if n.flags&keyEscaped != 0 {
		return t.keys[n.key:n.keyEnd]
	}
	return t.src[n.key:n.keyEnd]
}

// Text returns a string's content, or a number or a boolean as it is written,
// and nil for anything else. It outlives the tree. Invalid UTF-8 stays as it
// is, and a lone surrogate becomes the three bytes that would encode it.
func (v Value) Text() []byte {
	switch raw := v.Raw(); v.Kind() {
	case String:
		content := raw[1 : len(raw)-1 : len(raw)-1]
		if v.tree.nodes[v.index].flags&escaped == 0 {
			return content
		}
		return appendUnescaped(make([]byte, 0, len(content)), content)
	case Number, True, False:
		return raw
	}
	return nil
}

// Children yields an object's members or an array's elements.
func (v Value) Children() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.tree == nil {
			return
		}
		nodes := v.tree.nodes
		for i, end := v.index+1, nodes[v.index].next; i < end; i = nodes[i].next {
			if !yield(Value{v.tree, i}) {
				return
			}
		}
	}
}

// First returns an object's first member or an array's first element. It is absent if there is none.
func (v Value) First() Value {
	for child := range v.Children() {
		return child
	}
	return Value{}
}

// Get returns the last member with exactly this name.
func (v Value) Get(name string) (found Value) {
	for child := range v.Children() {
		if string(child.Key()) == name {
			found = child
		}
	}
	return found
}

// appendUnescaped decodes a string's content, whose escapes Parse has checked.
func appendUnescaped(dst, s []byte) []byte {
	for i := 0; ; {
		from := i
		i = NextSpecial(s, i)
		dst = append(dst, s[from:i]...)
		if i == len(s) {
			return dst
		}
		c := s[i+1]
		i += 2
		switch c {
		case 'b':
			c = '\b'
		case 'f':
			c = '\f'
		case 'n':
			c = '\n'
		case 'r':
			c = '\r'
		case 't':
			c = '\t'
		case 'u':
			r := hexRune(s[i:])
			i += 4
			if utf16.IsSurrogate(r) && i < len(s) && s[i] == '\\' && s[i+1] == 'u' {
				if pair := utf16.DecodeRune(r, hexRune(s[i+2:])); pair != utf8.RuneError {
					r, i = pair, i+6
				}
			}
			if utf16.IsSurrogate(r) {
				dst = append(dst, 0xed, 0x80|byte(r>>6)&0x3f, 0x80|byte(r)&0x3f)
			} else {
				dst = utf8.AppendRune(dst, r)
			}
			continue
		}
		dst = append(dst, c)
	}
}

func hexRune(s []byte) rune {
	return hexDigit(s[0])<<12 | hexDigit(s[1])<<8 | hexDigit(s[2])<<4 | hexDigit(s[3])
}

func hexDigit(c byte) rune {
	switch {
	case c-'0' <= 9:
		return rune(c - '0')
	case (c|0x20)-'a' <= 5:
		return rune((c|0x20)-'a') + 10
	}
	return -1
}

// AppendString writes s as a JSON string that Text turns back into the same
// bytes, even if they are not UTF-8.
func AppendString(dst, s []byte) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for i := 0; ; i++ {
		from := i
		i = NextSpecial(s, i)
		dst = append(dst, s[from:i]...)
		switch {
		case i == len(s):
			return append(dst, '"')
		case s[i] < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[s[i]>>4], hex[s[i]&15])
		default:
			dst = append(dst, '\\', s[i])
		}
	}
}

// AppendKey starts a member of the object that dst leaves open.
func AppendKey(dst, name []byte) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(AppendString(dst, name), ':')
}
