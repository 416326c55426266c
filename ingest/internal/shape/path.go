package shape

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A path leads to a value in an event.
type path struct {
	routes  []route
	element bool           // it starts at the element that Each gave
	pattern *regexp.Regexp // its first group, if it has one, replaces the value
	prefix  string         // the part of a line's prefix that it names, if any

	// byLogger says that the logger wrote the value, even in a JSON-RPC message, whose other keys a caller can set.
	byLogger bool
	mapped   bool // it comes from --map
}

// name returns the whole path, folded.
func (p *path) name() string { return p.routes[len(p.routes)-1].name }

// keyBits is a set of top-level keys, as a filter: several keys share each bit.
type keyBits uint64

const (
	anyEvent keyBits = 1 << iota // every event has this bit
	anyLine                      // and every line of text this one
)

func bitOf(slot int) keyBits { return 4 << (slot % 62) }

// A route is one way to go on. A key may itself hold dots, so a.b.c can start
// with the key a, a.b or a.b.c.
type route struct {
	name string // folded
	slot int    // of a top-level key
	rest []route
}

// isSpacer reports whether c only separates the words of a key: toolName,
// tool_name and "Tool Name" are the same key. A leading underscore counts.
func isSpacer(c byte, at int) bool { return at > 0 && (c == '_' || c == '-' || c == ' ') }

func lower(c byte) byte {
	if c-'A' < 26 {
		return c | 0x20
	}
	return c
}

// appendFolded appends a key in lower case and without its spacers.
func appendFolded(dst, key []byte) []byte {
	for i, c := range key {
		if !isSpacer(c, i) {
			dst = append(dst, lower(c))
		}
	}
	return dst
}

// foldsTo reports whether appendFolded would make name of key.
func foldsTo(key []byte, name string) bool {
	n := 0
	for i, c := range key {
		if isSpacer(c, i) {
			continue
		}
		if n == len(name) || lower(c) != name[n] {
			return false
		}
		n++
	}
	return n == len(name)
}

func (s *Set) compilePath(text string) (p path, err error) {
	text, expression, hasPattern := strings.Cut(text, "~")
	if hasPattern {
		if p.pattern, err = regexp.Compile(expression); err != nil {
			return p, fmt.Errorf("path %q: %w", text, err)
		}
	}
	dotted := strings.TrimPrefix(text, "$.")
	dotted, p.element = strings.CutPrefix(dotted, "[].")
	if slices.Contains(prefixParts, dotted) {
		p.prefix = dotted
	}
	p.byLogger = p.prefix != "" || dotted == "timestamp"
	steps := strings.Split(strings.ReplaceAll(strings.ReplaceAll(dotted, "[", "."), "]", ""), ".")
	from := make([][]route, len(steps)+1)
	for i := len(steps) - 1; i >= 0; i-- {
		if steps[i] == "" {
			return p, fmt.Errorf("path %q has an empty step; write keys joined by dots, such as params.name", text)
		}
		for end := i + 1; end <= len(steps); end++ {
			name := string(appendFolded(nil, []byte(strings.Join(steps[i:end], "."))))
			from[i] = append(from[i], route{name: name, rest: from[end]})
		}
	}
	p.routes = from[0]
	for i := range p.routes {
		p.routes[i].slot = s.slot(p.routes[i].name)
	}
	return p, nil
}

// slot numbers a top-level key, so that one pass over an event finds them all.
func (s *Set) slot(name string) int {
	if _, ok := s.slots[name]; !ok {
		s.slots[name] = len(s.slots)
	}
	return s.slots[name]
}
