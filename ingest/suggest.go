package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"trailctl/internal/instant"
	"trailctl/internal/jsontree"
)

// A sample keeps the start of the first other events, to describe a log that gave no call.
type sample [][]byte

func (s *sample) add(others []Call) {
	const maxEvents, maxBytes = 50, 16 << 10
	for i := range others[:min(len(others), maxEvents-len(*s))] {
		raw := others[i].First().Raw
		*s = append(*s, bytes.Clone(raw[:min(len(raw), maxBytes)]))
	}
}

// A key is a path in the sample, with what its first value is like.
type key struct {
	path           string
	words          []string
	isName, isTime bool
}

// describe says what the events look like, and suggests a mapping if one is likely to be right.
func (s sample) describe(columns []string, idle bool) string {
	var tree jsontree.Tree
	var keys []key
	binary := false
	for _, raw := range s {
		binary = binary || bytes.IndexByte(raw, 0) >= 0 || bytes.HasPrefix(raw, []byte("PK\x03\x04"))
		_, _ = tree.Parse(raw) // the keys before a cut will do
		if tree.Root().Kind() == jsontree.Object {
			keys = appendKeys(keys, tree.Root(), "", 3)
		}
	}
	keys = firstOfEach(keys, func(k key) string { return strings.ToLower(k.path) })
	var paths []string
	for _, k := range keys {
		paths = append(paths, k.path)
	}
	seen := "they have the keys "
	if slices.Contains(columns, "_time") && !slices.Contains(columns, "_raw") {
		seen = "the export has no _raw, which holds the event; " + seen
	}
	switch {
	case idle:
		return "it is a known kind of log, from a time when no tool was called"
	case len(paths) == 0 && len(columns) > 0 && !slices.Contains(columns, "_raw"):
		return fmt.Sprintf("the rows have no _raw, which holds the event, only %.900s; export _raw too, as in docs/splunk.md", strings.Join(columns, ", "))
	case len(paths) == 0 && len(columns) > 0:
		seen, paths = "they are text, in rows with the columns ", firstOfEach(columns, strings.ToLower)
	case len(paths) == 0 && binary:
		return "it is binary data. Unpack an archive first, and save text as UTF-8 or as UTF-16 with a byte order mark"
	case len(paths) == 0:
		return "they are text with no known JSON or key=value pairs in it. If a key names the tool, give --map tool=KEY; see docs/mapping.md"
	}
	shown := strings.Join(paths[:min(len(paths), 30)], ", ")
	if len(paths) > 30 {
		shown += " and more"
	}
	if flags := guessMap(keys); flags != "" {
		return fmt.Sprintf("%s%.900s. If these are tool calls, say where the fields are, for example with%s; see docs/mapping.md", seen, shown, flags)
	}
	return fmt.Sprintf("%s%.900s. None seems to name a tool. If one does, see docs/mapping.md", seen, shown)
}

// appendKeys lists an object's keys. It stays out of arguments and results, whose keys can be data.
func appendKeys(keys []key, object jsontree.Value, prefix string, depth int) []key {
	for member := range object.Children() {
		if len(member.Key()) > 60 || len(keys) > 2000 || !utf8.Valid(member.Key()) {
			continue
		}
		path := prefix + string(member.Key())
		holdsData := slices.ContainsFunc([]string{"arg", "param", "input", "result", "output", "payload"}, func(part string) bool {
			return strings.Contains(strings.ToLower(path), part)
		})
		if member.Kind() == jsontree.Object && depth > 1 && !holdsData {
			keys = appendKeys(keys, member, path+".", depth-1)
			continue
		}
		text := member.Text()
		_, err := instant.Parse(text, nil)
		keys = append(keys, key{
			path: path, words: wordsOf(path), isTime: err == nil || errors.Is(err, instant.ErrNeedsZone),
			isName: member.Kind() == jsontree.String && len(text) > 0 && len(text) <= 128 && bytes.Count(text, []byte(" ")) < 2,
		})
	}
	return keys
}

// wordsOf splits a path at its punctuation and its capitals.
func wordsOf(path string) []string {
	var spaced []rune
	var last rune
	for _, r := range path {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			spaced = append(spaced, ' ')
		}
		spaced, last = append(spaced, unicode.ToLower(r)), r
	}
	return strings.FieldsFunc(string(spaced), func(r rune) bool { return !unicode.IsLetter(r) })
}

// guessMap returns flags for the fields whose key and value both fit, or "" if the tool is not among them.
func guessMap(keys []key) (flags string) {
	isName, isTime := func(k key) bool { return k.isName }, func(k key) bool { return k.isTime }
	args := firstKey(keys, func(key) bool { return true }, "arguments", "args", "argv", "parameters", "params", "input", "inputs", "payload")
	tool := firstKey(keys, isName, "tool", "function", "fn")
	if tool == "" && args != "" { // many logs have an action, but few give it arguments
		tool = firstKey(keys, isName, "operation", "action", "command", "cmd", "op")
	}
	if tool == "" {
		return ""
	}
	for _, guess := range [][2]string{
		{"tool", tool},
		{"ts", firstKey(keys, isTime, "timestamp", "time", "ts", "datetime", "date", "when", "at")},
		{"server", firstKey(keys, isName, "server", "service", "svc", "srv")},
		{"actor", firstKey(keys, isName, "user", "username", "actor", "who", "principal", "caller")},
		{"args", args},
	} {
		if guess[1] != "" {
			flags += fmt.Sprintf(" --map %s=%s", guess[0], guess[1])
		}
	}
	return flags
}

// firstKey returns a path that is about the earliest of the words, and that a shell takes as it is.
// So tool_name is about a tool, but tool_version is not.
func firstKey(keys []key, fits func(key) bool, words ...string) string {
	for _, word := range words {
		for _, k := range keys {
			about := k.words
			if n := len(about); n > 1 && slices.Contains([]string{"name", "id", "email"}, about[n-1]) {
				about = about[:n-1]
			}
			if len(about) > 0 && about[len(about)-1] == word && fits(k) && !strings.ContainsAny(k.path, " \t\n;&|<>()$`\\\"'*?#~!{}") {
				return k.path
			}
		}
	}
	return ""
}
