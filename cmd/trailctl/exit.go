package main

import (
	"context"
	"errors"
	"fmt"

	"trailctl/internal/output"
	"trailctl/pipeline"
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
	case err == nil, output.ClosedPipe(err):
		return exitClean
	case errors.As(err, &code):
		return int(code)
	case errors.Is(err, context.Canceled):
		sayf("trailctl: interrupted")
	case pipeline.IsTampering(err):
		sayf("trailctl: %v", err)
		return exitTampered
	default:
		sayf("trailctl: %v", err)
	}
	return exitFailed
}
