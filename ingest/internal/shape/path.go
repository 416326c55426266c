package shape

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"trailctl/internal/jsontree"
)

// A path leads to a value in an event.
type path struct {
	routes  []route
	element bool           // it starts at the element that Each gave
	pattern *regexp.Regexp // its first group, if it has one, replaces the value
	prefix  string         // the part of a line's prefix that it names, if any

	// loggers says that the value is the logger's word even in a JSON-RPC message, whose keys are the caller's.
	loggers bool
	mapped  bool // it comes from --map
}

// name returns the whole path, folded.
func (p *path) name() string { return p.routes[len(p.routes)-1].name }

// keyBits stands for a set of top-level keys. Several keys share each bit.
type keyBits uint64

const (
	anyEvent keyBits = 1 << iota
	anyLine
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

func appendFolded(dst, key []byte) []byte {
	for i, c := range key {
		if !isSpacer(c, i) {
			dst = append(dst, lower(c))
		}
	}
	return dst
}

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
	p.loggers = p.prefix != "" || dotted == "timestamp"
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

// index notes where the known top-level keys of root are.
func (m *Matcher) index(root jsontree.Value) {
	for _, slot := range m.filled {
		m.top[slot] = jsontree.Value{}
	}
	m.filled, m.inner = m.filled[:0], m.inner[:0]
	if m.keys = anyEvent; m.prefix.Exists() {
		m.keys |= anyLine
	}
	at := 0
	for member := range root.Children() {
		// Events of one log mostly have the same keys in the same order.
		seen := &m.recent[at%len(m.recent)]
		if at++; !bytes.Equal(seen.key, member.Key()) || seen.key == nil {
			m.scratch = appendFolded(m.scratch[:0], member.Key())
			seen.key = append(seen.key[:0], member.Key()...)
			seen.slot, seen.known = m.set.slots[string(m.scratch)]
		}
		if seen.known {
			m.top[seen.slot] = m.prefer(m.top[seen.slot], member)
			m.filled, m.keys = append(m.filled, seen.slot), m.keys|bitOf(seen.slot)
		}
	}
}

// prefer chooses between two members that answer to one name: lower case before
// upper, whatever their order, and of a repeated key the last.
func (m *Matcher) prefer(held, next jsontree.Value) jsontree.Value {
	if !held.Exists() || held.Kind() == jsontree.Null {
		return next
	}
	m.contested = true
	if next.Kind() == jsontree.Null || (bytes.Compare(next.Key(), held.Key()) < 0) != m.contrary {
		return held
	}
	return next
}

// find returns the value at p. Null counts as absent.
func (m *Matcher) find(p *path) jsontree.Value {
	if p.element {
		return m.descend(m.element, p.routes)
	}
	if p.prefix != "" {
		return m.prefix.Get(p.prefix)
	}
	for i := range p.routes {
		if v := m.top[p.routes[i].slot]; v.Exists() {
			if v = m.descend(v, p.routes[i].rest); v.Exists() {
				return v
			}
		}
	}
	return jsontree.Value{}
}

func (m *Matcher) descend(v jsontree.Value, routes []route) jsontree.Value {
	if len(routes) == 0 {
		if v.Kind() == jsontree.Null {
			return jsontree.Value{}
		}
		return v
	}
	if v.Kind() == jsontree.String && isEventStream(v.Raw()[1:]) {
		v = m.parsed(v, lastData)
	} else {
		v = m.decoded(v)
	}
	for i := range routes {
		if child := m.child(v, routes[i].name); child.Exists() {
			if child = m.descend(child, routes[i].rest); child.Exists() {
				return child
			}
		}
	}
	return jsontree.Value{}
}

func (m *Matcher) child(v jsontree.Value, name string) (found jsontree.Value) {
	if v.Kind() == jsontree.Array {
		at := 0
		for element := range v.Children() {
			if strconv.Itoa(at) == name {
				return element
			}
			at++
		}
		return found
	}
	for member := range v.Children() {
		if foldsTo(member.Key(), name) {
			found = m.prefer(found, member)
		}
	}
	return found
}

// decoded returns the object or array that a string holds as JSON text, or else v.
func (m *Matcher) decoded(v jsontree.Value) jsontree.Value {
	if v.Kind() != jsontree.String || v.Raw()[1] != '{' && v.Raw()[1] != '[' {
		return v
	}
	return m.parsed(v, func(text []byte) []byte { return text })
}

// isEventStream reports whether text starts like server-sent events, as gateways log a streamed response.
func isEventStream(text []byte) bool {
	field, _, found := bytes.Cut(text[:min(len(text), len("event:"))], []byte(":"))
	return found && slices.Contains([]string{"event", "data", "id", "retry", ""}, string(field))
}

// lastData returns the last message of a stream, which is the response.
func lastData(stream []byte) (data []byte) {
	ended := false
	for line := range bytes.Lines(stream) {
		more, isData := bytes.CutPrefix(line, []byte("data:"))
		if isData && len(bytes.TrimSpace(more)) > 0 {
			if ended {
				data, ended = data[:0], false
			}
			data = append(data, more...)
		}
		ended = ended || len(bytes.TrimSpace(line)) == 0
	}
	return data
}

// parsed returns the JSON in a part of the string v, or else v.
func (m *Matcher) parsed(v jsontree.Value, part func([]byte) []byte) jsontree.Value {
	const remembered, most = 8, 8 * MaxParts // so that a long list of strings costs little
	for _, known := range m.inner[max(0, len(m.inner)-remembered):] {
		if known.text == v {
			return known.value
		}
	}
	if len(m.inner) == most {
		return v
	}
	if len(m.inner) == len(m.innerTrees) {
		m.innerTrees = append(m.innerTrees, new(jsontree.Tree))
	}
	value, tree := v, m.innerTrees[len(m.inner)]
	if tree.ParseAll(part(v.Text())) == nil {
		value = tree.Root()
	}
	m.inner = append(m.inner, innerValue{v, value})
	return value
}

// text returns the scalar at p, or nil. A list of equal values is that value.
func (m *Matcher) text(p *path) []byte {
	v := m.find(p)
	if !v.Exists() {
		return nil
	}
	text := v.Text()
	if v.Kind() == jsontree.Array {
		for element := range v.Children() {
			if text != nil && !bytes.Equal(text, element.Text()) {
				m.conflict = true
				return nil
			}
			text = element.Text()
		}
	}
	if p.pattern == nil {
		return text
	}
	if groups := p.pattern.FindSubmatch(text); groups != nil {
		return groups[min(1, len(groups)-1)]
	}
	return nil
}

// A condition tests whether any of its paths has any of its values, or with no
// values whether it has anything but null, false or "".
type condition struct {
	paths  []path
	values [][]byte
	negate bool
}

func (s *Set) compileCondition(text string) (c condition, err error) {
	text, c.negate = strings.CutPrefix(text, "!")
	paths, pattern := text, ""
	if i := strings.IndexAny(text, "=~"); i >= 0 && text[i] == '~' {
		paths, pattern = text[:i], text[i:]
	} else if i >= 0 {
		paths, c.values = text[:i], bytes.Split([]byte(text[i+1:]), []byte("|"))
		if positive, ok := strings.CutSuffix(paths, "!"); ok {
			paths, c.negate = positive, !c.negate
		}
	}
	for name := range strings.SplitSeq(paths, "|") {
		p, err := s.compilePath(name + pattern)
		if err != nil {
			return c, err
		}
		c.paths = append(c.paths, p)
	}
	return c, nil
}

func (m *Matcher) holds(conditions []condition) bool {
	for i := range conditions {
		if m.passes(&conditions[i]) == conditions[i].negate {
			return false
		}
	}
	return true
}

func (m *Matcher) passes(c *condition) bool {
	for i := range c.paths {
		p := &c.paths[i]
		switch v := m.find(p); {
		case !v.Exists():
		case c.values != nil:
			text := m.text(p)
			for _, value := range c.values {
				if len(text) == len(value) && bytes.EqualFold(text, value) {
					return true
				}
			}
		case p.pattern != nil:
			if m.text(p) != nil {
				return true
			}
		case v.Kind() != jsontree.False && string(v.Raw()) != `""`:
			return true
		}
	}
	return false
}
