// Package terminal makes hostile text safe to print.
package terminal

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Text returns s with each character that a terminal could act on, or that
// could hide or reorder other text, spelled as a Go escape.
func Text(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}
