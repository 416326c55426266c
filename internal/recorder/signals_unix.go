//go:build unix

package recorder

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// forwarded leaves out the signals that concern the recorder's own process, and
// those that stop it, which a terminal sends to the server as well.
var forwarded = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGTERM,
	syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGCONT, syscall.SIGWINCH,
}

func forward(server *os.Process, s os.Signal) {
	_ = server.Signal(s) // it fails only if the server has just exited
}

// EndLike kills this process with the signal that killed the server, where Go
// can do that quietly. Otherwise it returns the code to exit with, as a shell would give it.
func EndLike(server *os.ProcessState) int {
	status := server.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		return status.ExitStatus()
	}
	switch s := status.Signal(); s {
	case syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL:
		signal.Reset(s)
		if syscall.Kill(os.Getpid(), s) == nil {
			time.Sleep(quietTime) // another thread may be the one to get it
		}
	}
	return 128 + int(status.Signal())
}
