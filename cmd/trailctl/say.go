package main

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"trailctl/internal/output"
	"trailctl/internal/terminal"
)

// sayf prints one line to standard error. It escapes what a terminal could act on.
func sayf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, terminal.Text(fmt.Sprintf(format, args...)))
}

// printJSON prints a command's result to standard output, on one line.
func printJSON[T any](result T) error {
	text, err := json.Marshal(result, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = os.Stdout.Write(append(output.SafeJSON(text), '\n'))
	}
	if output.ClosedPipe(err) {
		return nil // the command's own exit code stands
	}
	return err
}

// ifAny formats a count, or returns nothing for zero.
func ifAny(n int64, format string) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(format, humanize.Comma(n))
}

func countOf[N int | int64](n N, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(int(n), noun, "")
}
