package shape

import (
	"bytes"
	"slices"
	"strconv"

	"trailctl/internal/jsontree"
)

// index notes where the known top-level keys of root are.
func (m *Matcher) index(root jsontree.Value) {
	for _, slot := range m.filled {
		m.top[slot] = jsontree.Value{}
	}
	m.filled, m.inner = m.filled[:0], m.inner[:0]
	m.keys = anyEvent
	if m.prefix.Exists() {
		m.keys |= anyLine
	}
	at := 0
	for member := range root.Children() {
		// Events of one log mostly have the same keys in the same order.
		seen := &m.recent[at%len(m.recent)]
		at++
		if !bytes.Equal(seen.key, member.Key()) || seen.key == nil {
			m.scratch = appendFolded(m.scratch[:0], member.Key())
			seen.key = append(seen.key[:0], member.Key()...)
			seen.slot, seen.known = m.set.slots[string(m.scratch)]
		}
		if seen.known {
			m.top[seen.slot] = m.prefer(m.top[seen.slot], member)
			m.filled = append(m.filled, seen.slot)
			m.keys |= bitOf(seen.slot)
		}
	}
}

// prefer chooses between two members whose keys fold to one name: lower case before
// upper, whatever their order, and of a repeated key the last.
func (m *Matcher) prefer(held, next jsontree.Value) jsontree.Value {
	if !held.Exists() || held.Kind() == jsontree.Null {
		return next
	}
	m.keysCollide = true
	if next.Kind() == jsontree.Null || (bytes.Compare(next.Key(), held.Key()) < 0) != m.preferOther {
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

// parsed returns the JSON that part takes from the string v, or v if that does not parse.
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
