package shape

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"sync"

	"github.com/go-logfmt/logfmt"

	"trailctl/ingest/internal/container"
	"trailctl/internal/jsontree"
)

// A view is an event rewritten as the JSON object that shapes are matched
// against. It is never hashed.

// withAttributes lifts OpenTelemetry's attributes to the top level.
func (m *Matcher) withAttributes(event, attributes jsontree.Value) jsontree.Value {
	view := []byte{'{'}
	if attributes.Kind() == jsontree.Array {
		view = container.AppendAttributes(view, attributes)
	} else {
		view = appendMembers(view, attributes)
	}
	tree := new(jsontree.Tree)
	if tree.ParseAll(append(appendMembers(view, event), '}')) != nil {
		return event
	}
	return tree.Root()
}

func appendMembers(view []byte, object jsontree.Value) []byte {
	for member := range object.Children() {
		view = append(jsontree.AppendKey(view, member.Key()), member.Raw()...)
	}
	return view
}

func appendText(view []byte, key string, value []byte) []byte {
	if len(value) == 0 {
		return view
	}
	return jsontree.AppendString(jsontree.AppendKey(view, []byte(key)), value)
}

// Line returns what a line of text holds: JSON after a prefix, or key=value
// pairs. The error says that it may hold a call and cannot be read whole.
func (m *Matcher) Line(line []byte) ([]Match, error) {
	matches, err := m.line(line)
	isMessage := func(found Match) bool { return found.Role != Skip && found.Role != Other }
	// Logs quote broken JSON for many reasons, so there must be a sign of a call.
	if len(matches) == 0 && !bytes.Contains(line, []byte("tool")) || len(matches) > 0 && !slices.ContainsFunc(matches, isMessage) {
		err = nil
	}
	return matches, err
}

func (m *Matcher) line(line []byte) ([]Match, error) {
	prefix, rest := linePrefix(line)
	_, _ = m.prefixTree.Parse(append(prefix, '}')) // it was written just now
	m.prefix = m.prefixTree.Root()
	m.index(jsontree.Value{})
	message := objectStart(rest)
	if pair := bytes.IndexByte(rest, '='); pair >= 0 && (message < 0 || pair < message) {
		if matches, err := m.matchView(append(appendPairs([]byte{'{'}, rest), '}')); len(matches) > 0 || message < 0 {
			return matches, err
		}
	}
	if message < 0 {
		if m.prefix.Get("line.from").Exists() { // the prefix alone can say what the line is
			return m.object(jsontree.Value{}), nil
		}
		return nil, nil
	}
	if before := bytes.TrimRight(rest[:message], " \t\r\n"); bytes.HasSuffix(before, []byte("[")) {
		if err := m.parseView(rest[len(before)-1:]); m.child(m.view.Root(), "1").Exists() {
			return m.batch(m.view.Root()), err
		}
	}
	return m.matchView(rest[message:])
}

// objectStart returns the offset of the first brace that a key follows, or -1.
func objectStart(text []byte) int {
	for at := 0; ; {
		brace := bytes.IndexByte(text[at:], '{')
		if brace < 0 {
			return -1
		}
		brace += at
		if at = jsontree.SkipSpace(text, brace+1); at < len(text) && text[at] == '"' {
			return brace
		}
	}
}

// batch matches each message of an array. A Match reads from its Matcher, so each has its own.
func (m *Matcher) batch(array jsontree.Value) []Match {
	m.matches = m.matches[:0]
	used := 0
	for message := range array.Children() {
		if len(m.matches) > MaxParts {
			break
		}
		if message.Kind() != jsontree.Object {
			continue
		}
		if used == len(m.members) {
			m.members = append(m.members, m.set.NewMatcher())
		}
		member := m.members[used]
		member.prefix = m.prefix
		m.matches = append(m.matches, member.object(message)...)
		if len(member.matches) > 0 {
			used++
		}
	}
	return m.matches
}

func (m *Matcher) matchView(view []byte) ([]Match, error) {
	err := m.parseView(view)
	return m.object(m.view.Root()), err
}

func (m *Matcher) parseView(view []byte) error {
	_, err := m.view.Parse(view)
	if errors.Is(err, jsontree.ErrSyntax) {
		if quoted := quoteNonFinite(view); quoted != nil {
			_, err = m.view.Parse(quoted)
		}
	}
	return err
}

// Python returns what an event holds whose only fault as JSON is the bare NaN or
// Infinity that Python writes. It reports false for any other event.
func (m *Matcher) Python(event []byte) ([]Match, bool) {
	quoted := quoteNonFinite(event)
	if quoted == nil || m.view.ParseAll(quoted) != nil {
		return nil, false
	}
	return m.JSON(m.view.Root()), true
}

var stringOrNonFinite = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|NaN|-?Infinity`) })

// quoteNonFinite makes strings of the bare NaN and Infinity in text. It returns nil if there can be none.
func quoteNonFinite(text []byte) []byte {
	if !bytes.Contains(text, []byte("NaN")) && !bytes.Contains(text, []byte("Infinity")) {
		return nil
	}
	return stringOrNonFinite().ReplaceAllFunc(text, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return jsontree.AppendString(nil, token)
	})
}

// appendPairs adds the key=value pairs of a line, up to the first that is malformed.
func appendPairs(view, line []byte) []byte {
	decoder := logfmt.NewDecoderSize(bytes.NewReader(line), len(line)+1)
	for decoder.ScanRecord() {
		for decoder.ScanKeyval() {
			view = appendText(view, string(decoder.Key()), bytes.TrimSuffix(decoder.Value(), []byte(",")))
		}
	}
	return view
}
