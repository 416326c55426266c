package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"trailctl/internal/output"
	"trailctl/internal/terminal"
	"trailctl/pipeline"
	"trailctl/register"
)

// The exit codes, the same for every command.
const (
	exitClean    = 0
	exitTampered = 1
	exitFailed   = 2
	exitPartial  = 3
)

// An exit ends a command that has already said all it has to say.
type exit int

func (e exit) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

func exitCode(err error) int {
	var code exit
	switch {
	case err == nil:
		return exitClean
	case errors.As(err, &code):
		return int(code)
	case errors.Is(err, context.Canceled):
		sayf("trailctl: interrupted")
	case errors.Is(err, pipeline.ErrDamaged), errors.Is(err, register.ErrRollback), errors.Is(err, register.ErrFork):
		sayf("trailctl: %v", err)
		return exitTampered
	default:
		sayf("trailctl: %v", err)
	}
	return exitFailed
}

// sayf prints one line to standard error. Log text in it stays text.
func sayf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, terminal.Text(fmt.Sprintf(format, args...)))
}

// printJSON prints a command's result to standard output, on one line.
func printJSON[T any](result T) error {
	text, err := json.Marshal(result, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = os.Stdout.Write(append(output.SafeJSON(text), '\n'))
	}
	return err
}
