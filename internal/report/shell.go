package report

import (
	"fmt"
	"regexp"
	"strings"

	"trailctl/internal/terminal"
)

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

// shellWords spells arguments so that a shell reads them back as they are, and a terminal acts on none.
func shellWords(args ...string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = shellWord(arg)
	}
	return strings.Join(words, " ")
}

func shellWord(arg string) string {
	if plainWord.MatchString(arg) {
		return arg
	}
	if terminal.Text(arg) == arg {
		// A backslash goes outside the quotes too, because fish reads it as an escape inside them.
		return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(arg) + "'"
	}
	// Octal escapes leave no quote or space, so a shell that lacks $'…' still reads one harmless word.
	var word strings.Builder
	for _, b := range []byte(arg) {
		if plainWord.Match([]byte{b}) {
			word.WriteByte(b)
		} else {
			fmt.Fprintf(&word, `\%03o`, b)
		}
	}
	return "$'" + word.String() + "'"
}
