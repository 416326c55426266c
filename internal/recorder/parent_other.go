//go:build !linux

package recorder

import "syscall"

// tiedToParent does nothing here. When the recorder is killed, the server sees its input end.
func tiedToParent() *syscall.SysProcAttr { return nil }
