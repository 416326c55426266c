package commit

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"unicode/utf16"
)

const (
	maxSentences = 20
	maxShownPath = 200 // bytes
)

// Unbound returns a sentence for each part of a document that its root does not
// bind: an empty array or object, digits that a float64 drops, a value whose key
// comes again, and a lone surrogate in a string. The sentences quote paths and
// no values. After 20, a last one counts the rest. Text that cannot be parsed
// has none.
func Unbound(json []byte) []string {
	var p parser
	if p.parse(json) != nil {
		return nil
	}
	var sentences []string
	found := 0
	_ = p.walk(func(r role, path, text []byte) error { // walk fails only if this function does
		if reason := describeUnbound(r, text); reason != "" {
			found++
			if found <= maxSentences {
				sentences = append(sentences, shorten(path)+" "+reason)
			}
		}
		return nil
	})
	if found > maxSentences {
		sentences = append(sentences, fmt.Sprintf("%d more parts are not bound", found-maxSentences))
	}
	return sentences
}

func describeUnbound(r role, text []byte) string {
	switch {
	case r == overwritten:
		return "is a repeated key: only its last value is bound"
	case r == empty && text[0] == '[':
		return "is an empty array, which is not bound"
	case r == empty:
		return "is an empty object, which is not bound"
	case isNumber(text) && losesDigits(text):
		return "is a number that a float64 cannot hold: only its rounded value is bound"
	case text[0] == '"' && hasLoneSurrogate(text):
		return "has a lone surrogate, which is bound as U+FFFD"
	}
	return ""
}

// losesDigits reports whether JavaScript would print another number than it read.
func losesDigits(text []byte) bool {
	n := parseNumber(text)
	return math.IsInf(n, 0) || significand(text) != significand(appendNumberString(nil, n))
}

// significand returns a number's digits from the first to the last that is not 0.
func significand(number []byte) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(string(number)), "e")
	return strings.Trim(strings.Replace(mantissa, ".", "", 1), "-0")
}

func hasLoneSurrogate(quoted []byte) bool {
	if !bytes.Contains(quoted, []byte(`\u`)) {
		return false
	}
	for units := appendUTF16(make([]uint16, 0, len(quoted)), quoted); len(units) > 0; {
		r, size := firstRune(units)
		if utf16.IsSurrogate(r) {
			return true
		}
		units = units[size:]
	}
	return false
}

func shorten(path []byte) string {
	if len(path) <= maxShownPath {
		return string(path)
	}
	head, tail := path[:maxShownPath/2], path[len(path)-maxShownPath/2:]
	return strings.ToValidUTF8(string(head)+"…"+string(tail), "")
}
