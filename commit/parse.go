package commit

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"
)

// A parser reads one document after another as JSON.parse does, and keeps its
// buffers between them.
type parser struct {
	text   []byte
	values []value  // in the order of the text
	keys   []uint16 // every key's UTF-16, which can hold a lone surrogate

	source  bytes.Buffer
	decoder jsontext.Decoder
	path    []byte
	members []int32 // a stack: the members of each object that walk is inside
}

// A value is a scalar, an array or an object. Its descendants follow it.
type value struct {
	start, end       int32 // in parser.text; of an array or object, its bracket
	keyStart, keyEnd int32 // in parser.keys
	next             int32 // the first value that is not a descendant
}

// JSON.parse accepts repeated keys and escapes of lone surrogates.
var likeJavaScript = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func (p *parser) parse(text []byte) error {
	if len(text) > MaxBytes {
		return overLimit("bytes in a document", MaxBytes)
	}
	if !utf8.Valid(text) {
		return errors.New("not valid UTF-8")
	}
	p.text, p.values, p.keys = text, p.values[:0], p.keys[:0]
	p.source = *bytes.NewBuffer(text)
	p.decoder.Reset(&p.source, likeJavaScript...)
	if err := p.readValue(nil); err != nil {
		return withoutDocumentText(err)
	}
	if rest := bytes.TrimLeft(text[p.decoder.InputOffset():], " \t\r\n"); len(rest) > 0 {
		return fmt.Errorf("not valid JSON: more follows the value, at byte %d", len(text)-len(rest)+1)
	}
	return nil
}

// withoutDocumentText rewords the decoder's errors, which quote the document.
func withoutDocumentText(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("not valid JSON: it ends too early")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("not valid JSON at byte %d", syntax.ByteOffset+1)
	}
	return err
}

// readValue reads the next value. In an object, quotedKey is its key.
func (p *parser) readValue(quotedKey []byte) error {
	index := len(p.values)
	if index == MaxValues {
		return overLimit("values in a document", MaxValues)
	}
	v := value{keyStart: int32(len(p.keys)), next: int32(index + 1)}
	if quotedKey != nil {
		p.keys = appendUTF16(p.keys, quotedKey)
	}
	v.keyEnd = int32(len(p.keys))

	if kind := p.decoder.PeekKind(); kind == '[' || kind == '{' {
		return p.readContainer(v, kind)
	}
	scalar, err := p.decoder.ReadValue()
	v.end = int32(p.decoder.InputOffset())
	v.start = v.end - int32(len(scalar))
	p.values = append(p.values, v)
	return err
}

func (p *parser) readContainer(v value, kind jsontext.Kind) error {
	if p.decoder.StackDepth() == MaxNesting {
		return overLimit("levels of nesting", MaxNesting)
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return err
	}
	v.end = int32(p.decoder.InputOffset())
	v.start = v.end - 1
	index := len(p.values)
	p.values = append(p.values, v)

	for next := p.decoder.PeekKind(); next != ']' && next != '}'; next = p.decoder.PeekKind() {
		var key []byte
		var err error
		if kind == '{' {
			key, err = p.decoder.ReadValue()
		}
		if err == nil {
			err = p.readValue(key)
		}
		if err != nil {
			return err
		}
	}
	p.values[index].next = int32(len(p.values))
	_, err := p.decoder.ReadToken()
	return err
}

// A role is what becomes of a value in the commitment.
type role int

const (
	leaf        role = iota
	empty            // an array or object with nothing in it
	overwritten      // a member whose key comes again
)

// A visitor sees a value's path and text, both valid only during the call.
type visitor func(r role, path, text []byte) error

// walk visits the parsed document in the order of its leaves.
func (p *parser) walk(visit visitor) error {
	p.path, p.members = append(p.path[:0], '$'), p.members[:0]
	return p.walkValue(0, visit)
}

// checkLeaves refuses too many leaves or path bytes before any is hashed.
func (p *parser) checkLeaves(maxLeaves int) error {
	// No path is ten times as long as its document.
	if len(p.values) <= maxLeaves && int64(len(p.values))*int64(len(p.text)) <= MaxPathBytes/10 {
		return nil
	}
	leaves, pathBytes := 0, 0
	return p.walk(func(r role, path, _ []byte) error {
		if r == leaf {
			leaves, pathBytes = leaves+1, pathBytes+len(path)
		}
		switch {
		case leaves > maxLeaves:
			return overLimit("leaves in a document", maxLeaves)
		case pathBytes > MaxPathBytes:
			return overLimit("bytes in the paths of a document's leaves", MaxPathBytes)
		}
		return nil
	})
}

func (p *parser) walkValue(index int32, visit visitor) error {
	v := p.values[index]
	text := p.text[v.start:v.end]
	switch {
	case text[0] != '[' && text[0] != '{':
		return visit(leaf, p.path, text)
	case v.next == index+1:
		return visit(empty, p.path, text)
	case text[0] == '[':
		return p.walkArray(index, visit)
	}
	return p.walkObject(index, visit)
}

func (p *parser) walkArray(index int32, visit visitor) error {
	parent := len(p.path)
	for n, item := int64(0), index+1; item < p.values[index].next; n, item = n+1, p.values[item].next {
		p.path = append(strconv.AppendInt(append(p.path[:parent], '['), n, 10), ']')
		if err := p.walkValue(item, visit); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) walkObject(index int32, visit visitor) error {
	parent, outer := len(p.path), len(p.members)
	for member := index + 1; member < p.values[index].next; member = p.values[member].next {
		p.members = append(p.members, member)
	}
	members := p.members[outer:]
	slices.SortFunc(members, func(a, b int32) int {
		if order := slices.Compare(p.key(a), p.key(b)); order != 0 {
			return order
		}
		return int(a - b)
	})
	for i, member := range members {
		p.path = append(appendStringified(append(p.path[:parent], '['), p.key(member)), ']')
		var err error
		if i+1 < len(members) && slices.Equal(p.key(member), p.key(members[i+1])) {
			err = visit(overwritten, p.path, nil)
		} else {
			err = p.walkValue(member, visit)
		}
		if err != nil {
			return err
		}
	}
	p.members = p.members[:outer]
	return nil
}

func (p *parser) key(index int32) []uint16 {
	v := &p.values[index]
	return p.keys[v.keyStart:v.keyEnd]
}
