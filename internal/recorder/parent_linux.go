package recorder

import "syscall"

// tiedToParent passes on SIGKILL, which cannot be caught and forwarded.
func tiedToParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
