package commit

import (
	"encoding/json/jsontext"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// This file holds JavaScript's view of strings and numbers. Go's JSON libraries
// replace a lone surrogate, whereas a key keeps it in its path and its order.

// The characters with a short escape, and the letter of each.
const escaped, escapeLetters = "\"\\\b\f\n\r\t/", `"\bfnrt/`

// appendUTF16 appends the code units of a valid JSON string.
func appendUTF16(dst []uint16, quoted []byte) []uint16 {
	for i := 1; i < len(quoted)-1; {
		switch c := quoted[i]; {
		case c >= utf8.RuneSelf:
			r, size := utf8.DecodeRune(quoted[i:])
			dst, i = utf16.AppendRune(dst, r), i+size
		case c != '\\':
			dst, i = append(dst, uint16(c)), i+1
		case quoted[i+1] == 'u':
			unit, _ := strconv.ParseUint(string(quoted[i+2:i+6]), 16, 16)
			dst, i = append(dst, uint16(unit)), i+6
		default:
			dst, i = append(dst, uint16(escaped[strings.IndexByte(escapeLetters, quoted[i+1])])), i+2
		}
	}
	return dst
}

// firstRune decodes one character. A lone surrogate stands for itself.
func firstRune(units []uint16) (r rune, size int) {
	if r = rune(units[0]); utf16.IsSurrogate(r) && len(units) > 1 {
		if pair := utf16.DecodeRune(r, rune(units[1])); pair != utf8.RuneError {
			return pair, 2
		}
	}
	return r, 1
}

// appendStringified appends a string as JSON.stringify writes it.
func appendStringified(dst []byte, units []uint16) []byte {
	dst = append(dst, '"')
	for len(units) > 0 {
		if c := units[0]; c >= ' ' && c < utf8.RuneSelf && c != '"' && c != '\\' {
			dst, units = append(dst, byte(c)), units[1:]
			continue
		}
		r, size := firstRune(units)
		units = units[size:]
		if short := strings.IndexRune(escaped, r); short >= 0 {
			dst = append(dst, '\\', escapeLetters[short])
		} else if r < ' ' || utf16.IsSurrogate(r) {
			dst = fmt.Appendf(dst, `\u%04x`, r)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}

func isNumber(scalar []byte) bool { return scalar[0] == '-' || scalar[0] >= '0' && scalar[0] <= '9' }

// parseNumber reads a valid JSON number. One that is too large is infinite.
func parseNumber(text []byte) float64 {
	n, _ := strconv.ParseFloat(string(text), 64)
	return n
}

func isInteger(n float64) bool { return n == math.Trunc(n) && !math.IsInf(n, 0) }

// appendNumberString appends JavaScript's String(n).
func appendNumberString(dst []byte, n float64) []byte {
	switch {
	case n == 0:
		return append(dst, '0')
	case math.IsInf(n, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(n, -1):
		return append(dst, "-Infinity"...)
	}
	return jsontext.AppendFloat(dst, n, 64)
}
