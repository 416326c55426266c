package shape

import (
	"slices"

	"trailctl/internal/jsontree"
)

// MaxParts is the most calls that one event may hold. Each of them carries the whole event.
const MaxParts = 256

// A Matcher applies a Set to events. It serves one goroutine.
type Matcher struct {
	set     *Set
	top     []jsontree.Value // by slot
	filled  []int            // the slots of top that are set
	keys    keyBits
	element jsontree.Value // where paths that start with [] begin

	// recent caches the slot of the key at each place in an event.
	recent [32]struct {
		key   []byte
		slot  int
		known bool
	}
	matches []Match

	keysCollide bool // several of the event's keys fold to one name
	preferOther bool // of such keys, use the one that is not usually preferred
	conflict    bool // some field is a list of differing values

	inner      []innerValue
	innerTrees []*jsontree.Tree
	view       jsontree.Tree
	prefixTree jsontree.Tree
	prefix     jsontree.Value // what a line says before its message
	scratch    []byte
	members    []*Matcher // one for each message of a batch
}

// An innerValue is JSON that was written inside a string.
type innerValue struct{ text, value jsontree.Value }

// A Match is a shape that fits an event, or one element of it. It is valid until the next event.
type Match struct {
	*Shape
	m       *Matcher
	element jsontree.Value
}

// NewMatcher returns a Matcher for s.
func (s *Set) NewMatcher() *Matcher {
	return &Matcher{set: s, top: make([]jsontree.Value, len(s.slots))}
}

// JSON returns what a JSON event holds: usually one match or none.
func (m *Matcher) JSON(event jsontree.Value) []Match {
	m.prefix = jsontree.Value{}
	return m.object(event)
}

func (m *Matcher) object(event jsontree.Value) []Match {
	m.keysCollide, m.preferOther, m.conflict = false, false, false
	m.index(event)
	if attributes := m.top[m.set.attributes]; attributes.Exists() {
		event = m.withAttributes(event, attributes)
		m.index(event)
	}
	m.match()
	// Parsers disagree on which of two equal keys counts. If either makes the event a call, it is one.
	if m.keysCollide && !m.foundCall() {
		m.preferOther = true
		m.index(event)
		m.match()
		if !m.foundCall() {
			m.preferOther = false
			m.index(event)
			m.match()
		}
	}
	return m.matches
}

func (m *Matcher) foundCall() bool {
	return slices.ContainsFunc(m.matches, func(found Match) bool { return found.Role.MayBeCall() })
}

// MayBeCall reports whether events in this role can end up in a record.
func (r Role) MayBeCall() bool { return r == Call || r == Request || r.isAnswer() }

func (r Role) isAnswer() bool { return r == Response || r == AnyResponse || r == TaskResult }

// match finds the event's shape. Where a built-in one sees no call and --map finds a tool, the user is right.
func (m *Matcher) match() {
	m.firstFit()
	if len(m.matches) == 0 || len(m.matches[0].overrules) == 0 {
		return
	}
	found := m.matches[0]
	isCall := func(found Match) bool { return found.Role == Call || found.Role == Request }
	if found.IsJSONRPC() && found.Role.isAnswer() || slices.ContainsFunc(m.matches, isCall) ||
		!slices.ContainsFunc(found.overrules, func(p path) bool { return len(m.text(&p)) > 0 }) {
		return
	}
	m.matches = append(m.matches[:0], m.Unknown())
	if found.IsJSONRPC() && found.Role == OtherRequest { // it has a response to be paired with
		i := slices.IndexFunc(m.set.shapes, func(s *Shape) bool { return s.builtin && s.Name == found.Name && s.Role == Request })
		if i >= 0 {
			m.matches[0].Shape = m.set.shapes[i]
		}
	}
}

// firstFit takes the first shape that fits. Shapes with the same "each" are tried together, on every element.
func (m *Matcher) firstFit() {
	m.matches, m.element = m.matches[:0], jsontree.Value{}
	for i, shape := range m.set.shapes {
		if shape.needs&m.keys == 0 {
			continue
		}
		if shape.eachText == "" {
			if m.holds(shape.when) {
				m.matches = append(m.matches, Match{Shape: shape, m: m})
				return
			}
			continue
		}
		for m.element = range m.find(&shape.each).Children() {
			for _, other := range m.set.shapes[i:] {
				if other.eachText == shape.eachText && len(m.matches) <= MaxParts && m.holds(other.when) {
					m.matches = append(m.matches, Match{other, m, m.element})
					break
				}
			}
		}
		m.element = jsontree.Value{}
		if len(m.matches) > 0 {
			return
		}
	}
}

// Unknown stands in for a match when no shape fits the current event. It looks
// for the fields under their usual names.
func (m *Matcher) Unknown() Match { return Match{Shape: m.set.shapes[len(m.set.shapes)-1], m: m} }

// Conflict reports whether a field of the current event had several differing values.
func (m *Matcher) Conflict() bool {
	return slices.ContainsFunc(m.matches, func(found Match) bool { return found.m.conflict })
}

// Text returns the field's value, or nil.
func (found Match) Text(f Field) []byte {
	text, _ := found.Stated(f)
	return text
}

// IsJSONRPC reports whether the event is a JSON-RPC message, whose keys any caller can set.
func (found Match) IsJSONRPC() bool { return found.m.top[found.m.set.jsonrpc].Exists() }

// Stated returns the field's value, and whether a caller could have set it. A value that the logger wrote comes first.
func (found Match) Stated(f Field) (text []byte, byCaller bool) {
	found.m.element = found.element
	paths, isRPC := found.paths[f], found.IsJSONRPC()
	for i := range paths {
		switch value := found.m.text(&paths[i]); {
		case len(value) == 0:
		case paths[i].byLogger || !isRPC:
			return value, false
		case text == nil:
			text = value
		}
	}
	return text, text != nil
}

// Value returns the field as JSON. A string that holds an object or an array stands for that.
func (found Match) Value(f Field) jsontree.Value {
	found.m.element = found.element
	paths := found.paths[f]
	for i := range paths {
		if v := found.m.find(&paths[i]); v.Exists() {
			return found.m.decoded(v)
		}
	}
	return jsontree.Value{}
}

// IsMapped reports whether the event has the field at a path from --map.
func (found Match) IsMapped(f Field) bool {
	found.m.element = found.element
	paths := found.paths[f]
	for i := 0; i < len(paths) && paths[i].mapped; i++ {
		if v := found.m.find(&paths[i]); v.Exists() && (f == Args || len(found.m.text(&paths[i])) > 0) {
			return true
		}
	}
	return false
}

// NamesProduct reports whether an event that is no call shows its log to be a known product's.
func (found Match) NamesProduct() bool {
	return found.builtin && (found.Role == Other && found.Name != "" || found.m.prefix.Get("line.from").Exists())
}
