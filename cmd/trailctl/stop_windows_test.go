package main

import (
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// makeStoppable gives a command a process group of its own, to which Ctrl-Break can be sent.
func makeStoppable(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

func askToStop(cmd *exec.Cmd) error {
	return windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(cmd.Process.Pid))
}
