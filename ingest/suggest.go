package ingest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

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

// describe says what the events look like, and guesses at a mapping.
func (s sample) describe(columns []string) string {
	var tree jsontree.Tree
	var paths []string
	binary := false
	for _, raw := range s {
		binary = binary || bytes.IndexByte(raw, 0) >= 0 || bytes.HasPrefix(raw, []byte("PK\x03\x04"))
		if _, _ = tree.Parse(raw); tree.Root().Kind() == jsontree.Object { // the keys before a cut will do
			paths = appendPaths(paths, tree.Root(), "", 3)
		}
	}
	seen := "they have the keys "
	if slices.Contains(columns, "_time") && !slices.Contains(columns, "_raw") {
		seen = "the export has no _raw, which holds the event; " + seen
	}
	switch {
	case len(paths) == 0 && len(columns) > 0 && !slices.Contains(columns, "_raw"):
		return fmt.Sprintf("the rows have no _raw, which holds the event, only %.900s; export _raw too, as in docs/splunk.md", strings.Join(columns, ", "))
	case len(paths) == 0 && len(columns) > 0:
		seen, paths = "they are text, in rows with the columns ", columns
	case len(paths) == 0 && binary:
		return "it is binary data. Unpack an archive first, and save text as UTF-8 or as UTF-16 with a byte order mark"
	case len(paths) == 0:
		return "they are text with no known JSON or key=value pairs in it. If a key names the tool, give --map tool=KEY; see docs/mapping.md"
	}
	paths = firstOfEach(paths, strings.ToLower)
	shown := strings.Join(paths[:min(len(paths), 30)], ", ")
	if len(paths) > 30 {
		shown += " and more"
	}
	return fmt.Sprintf("%s%.900s. If these are tool calls, say where the fields are, for example with%s; see docs/mapping.md", seen, shown, guessMap(paths))
}

// appendPaths lists an object's keys. It stays out of arguments and results, whose keys can be data.
func appendPaths(paths []string, object jsontree.Value, prefix string, depth int) []string {
	for member := range object.Children() {
		key := member.Key()
		if len(key) > 60 || len(paths) > 2000 || !utf8.Valid(key) {
			continue
		}
		path := prefix + string(key)
		if member.Kind() == jsontree.Object && depth > 1 && firstWith([]string{path}, "arg", "param", "input", "result", "output", "payload") == "" {
			paths = appendPaths(paths, member, path+".", depth-1)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}

func guessMap(paths []string) (flags string) {
	if slices.Contains(paths, "jsonrpc") { // its method is understood, and is no tool
		paths = slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return p == "method" })
	}
	for _, guess := range []struct {
		field string
		words []string
	}{
		{"tool", []string{"tool", "function", "fn", "operation", "action", "command", "cmd", "op", "method", "name"}},
		{"ts", []string{"time", "date", "when", "_at"}},
		{"server", []string{"server", "service", "svc", "srv"}},
		{"actor", []string{"user", "actor", "who", "principal", "caller"}},
		{"args", []string{"arg", "param", "input", "payload"}},
	} {
		if path := firstWith(paths, guess.words...); path != "" {
			flags += fmt.Sprintf(" --map %s=%s", guess.field, path)
			paths = slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return p == path })
		} else if guess.field == "tool" {
			flags += " --map tool=KEY"
		}
	}
	return flags
}

// firstWith returns a path that holds the earliest of the words, and that a shell takes as it is.
func firstWith(paths []string, words ...string) string {
	for _, word := range words {
		for _, path := range paths {
			if strings.Contains(strings.ToLower(path), word) && !strings.ContainsAny(path, " \t\n;&|<>()$`\\\"'*?#~!{}") {
				return path
			}
		}
	}
	return ""
}
