package shape

import (
	"bytes"
	"strings"

	"trailctl/internal/jsontree"
)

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
