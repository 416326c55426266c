package recorder

import (
	"os"
	"syscall"
)

var forwarded = []os.Signal{os.Interrupt, syscall.SIGTERM}

// forward has nothing to do: Windows sends console events to the server as well.
func forward(*os.Process, os.Signal) {}

// EndLike returns the server's exit code.
func EndLike(server *os.ProcessState) int { return server.ExitCode() }
