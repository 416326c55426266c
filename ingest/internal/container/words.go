package container

import (
	"regexp"
	resyntax "regexp/syntax"
	"slices"
	"unicode/utf8"
)

// wordsOf returns texts that every match of a pattern contains, the longest first.
func wordsOf(pattern *regexp.Regexp) (words [][]byte) {
	var collect func(*resyntax.Regexp)
	collect = func(part *resyntax.Regexp) {
		switch part.Op {
		case resyntax.OpConcat, resyntax.OpCapture:
			for _, inner := range part.Sub {
				collect(inner)
			}
		case resyntax.OpLiteral:
			if part.Flags&resyntax.FoldCase == 0 && !slices.Contains(part.Rune, utf8.RuneError) { // which matches any invalid byte
				words = append(words, []byte(string(part.Rune)))
			}
		}
	}
	if parsed, err := resyntax.Parse(pattern.String(), resyntax.Perl); err == nil {
		collect(parsed)
	}
	slices.SortStableFunc(words, func(a, b []byte) int { return len(b) - len(a) })
	return words
}
