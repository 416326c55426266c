package reconcile

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"strconv"
	"strings"

	"trailctl/internal/event"
)

// Bounds on the differences shown for one event. Finding.Original has the rest.
const (
	maxDiffs      = 50
	maxDiffDepth  = 16
	maxShownValue = 2048
)

// diffEvents lists where two events differ, by JSON path. Values are JSON text.
// Events that are not JSON differ as a whole.
func diffEvents(root string, registered, found []byte) []Change {
	var changes []Change
	diffValues(&changes, root, 0, registered, found)
	return changes
}

func diffValues(changes *[]Change, path string, depth int, a, b jsontext.Value) {
	if len(*changes) == maxDiffs || bytes.Equal(a, b) || len(a) > 0 && len(b) > 0 && event.HashOf(a) == event.HashOf(b) {
		return
	}
	before := len(*changes)
	ours, oursOpen := membersOf(a)
	theirs, theirsOpen := membersOf(b)
	if oursOpen && theirsOpen && a.Kind() == b.Kind() && depth < maxDiffDepth {
		for _, step := range ours.steps {
			diffValues(changes, path+step, depth+1, ours.values[step], theirs.values[step])
		}
		for _, step := range theirs.steps {
			if ours.values[step] == nil {
				diffValues(changes, path+step, depth+1, nil, theirs.values[step])
			}
		}
	}
	if len(*changes) == before {
		same := 0
		for same < min(len(a), len(b)) && a[same] == b[same] {
			same++
		}
		*changes = append(*changes, Change{path, excerpt(a, same), excerpt(b, same)})
	}
}

// excerpt shows a long value from just before its first difference.
func excerpt(value []byte, same int) *string {
	if len(value) <= maxShownValue {
		return orNull(string(value))
	}
	start := max(0, same-maxShownValue/4)
	end := min(len(value), start+maxShownValue)
	text := strings.ToValidUTF8(string(value[start:end]), "")
	if start > 0 {
		text = "…" + text
	}
	if end < len(value) {
		text += "…"
	}
	return &text
}

// members are an object's or an array's values, by their step in a path.
type members struct {
	steps  []string
	values map[string]jsontext.Value
}

func membersOf(value jsontext.Value) (members, bool) {
	kind := value.Kind()
	if kind != '{' && kind != '[' {
		return members{}, false
	}
	m := members{values: map[string]jsontext.Value{}}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, err := decoder.ReadToken()
	repeats := map[string]int{}
	for err == nil && decoder.PeekKind() != '}' && decoder.PeekKind() != ']' {
		step := "[" + strconv.Itoa(len(m.steps)) + "]"
		if kind == '{' {
			name, err := decoder.ReadToken()
			if err != nil {
				return members{}, false
			}
			step = stepTo(name.String())
			repeats[step]++
			if repeats[step] > 1 {
				step = fmt.Sprintf("%s (repeat %d)", step, repeats[step]-1)
			}
		}
		var member jsontext.Value
		member, err = decoder.ReadValue()
		m.steps = append(m.steps, step)
		m.values[step] = member.Clone()
	}
	return m, err == nil
}

func stepTo(name string) string {
	plain := name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
	if plain {
		return "." + name
	}
	return fmt.Sprintf("[%.200q]", name)
}
