//go:build unix

package main

import (
	"os/exec"
	"syscall"
)

func makeStoppable(*exec.Cmd) {}

func askToStop(cmd *exec.Cmd) error { return cmd.Process.Signal(syscall.SIGTERM) }
