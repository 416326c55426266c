package shape

import (
	"bytes"
	"regexp"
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

var (
	leadingTime = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:<\d+>1 |\[)?(\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| (?:UTC|GMT|[A-Z]{1,3}[SDE]T)\b)?)`)
	})
	// Claude Desktop's two files have the server and the level in either order.
	desktopPrefix = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(\d{4}-\d\d-\d\dT[\d:.]+Z) (?:\[(?:info|debug)\] \[(.*)\]|\[(.*)\] \[\w+\]) Message from (client|server): $`)
	})
	desktopSummary = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:method="([^"]*)" ?)?(?:id=(-?\d+|"[^"\\]*"|[^ ]+) ?)?(result\(\d+ blocks?\)|result|error)?`)
	})
)

// Line returns what a line of text holds: JSON after a prefix, or key=value
// pairs. The error says that it may hold a call and cannot be read whole.
func (m *Matcher) Line(line []byte) ([]Match, error) {
	matches, err := m.line(line)
	// Logs quote broken JSON for many reasons, so there must be a sign of a call.
	if len(matches) == 0 && !bytes.Contains(line, []byte("tool")) || len(matches) > 0 && (matches[0].Role == Skip || matches[0].Role == Other) {
		err = nil
	}
	return matches, err
}

func (m *Matcher) line(line []byte) ([]Match, error) {
	prefix, rest := linePrefix(line)
	_, _ = m.prefixTree.Parse(append(prefix, '}')) // it was written just now
	m.prefix = m.prefixTree.Root()
	m.index(jsontree.Value{})
	message := bytes.Index(rest, []byte(`{"`))
	if spaced := bytes.Index(rest, []byte(`{ "`)); spaced >= 0 && (message < 0 || spaced < message) {
		message = spaced
	}
	if pair := bytes.IndexByte(rest, '='); pair >= 0 && (message < 0 || pair < message) {
		if matches, err := m.matchView(append(appendPairs([]byte{'{'}, rest), '}')); len(matches) > 0 || message < 0 {
			return matches, err
		}
	}
	if message < 0 {
		return nil, nil
	}
	return m.matchView(rest[message:])
}

func (m *Matcher) matchView(view []byte) ([]Match, error) {
	_, err := m.view.Parse(view)
	return m.object(m.view.Root()), err
}

// prefixParts are the paths to what a line says before its message. No key of the message answers to them.
var prefixParts = []string{"line.time", "line.server", "line.from"}

// linePrefix starts an object with the prefixParts that a line has, and returns the rest of the line.
func linePrefix(line []byte) (view, rest []byte) {
	const marker, maxPrefix = "] Message from ", 256
	view = []byte{'{'}
	if at := bytes.Index(line, []byte(marker)); at >= 0 && !bytes.Contains(line[:at], []byte(`{"`)) {
		end := min(at+len(marker+"client: "), len(line))
		if p := desktopPrefix().FindSubmatch(line[max(0, end-maxPrefix):end]); p != nil {
			view = appendText(appendText(view, "line.time", p[1]), "line.from", p[4])
			view = appendText(appendText(view, "line.server", p[2]), "line.server", p[3])
			return view, desktopMessage(line[end:])
		}
	}
	if p := leadingTime().FindSubmatch(line[:min(len(line), 64)]); p != nil {
		view = appendText(view, "line.time", p[1])
	}
	return view, line
}

// desktopMessage turns the summary that newer versions log in place of a message back into JSON-RPC.
func desktopMessage(text []byte) []byte {
	if bytes.HasPrefix(text, []byte("{")) {
		return text
	}
	p := desktopSummary().FindSubmatch(text)
	message := appendText(appendText([]byte(`{"jsonrpc":"2.0"`), "method", p[1]), "id", p[2])
	switch string(p[3]) {
	case "":
	case "result", "error":
		message = appendText(message, string(p[3]), p[3])
	default:
		message = append(message, `,"result":{"content":[]}`...)
	}
	return append(message, '}')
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
