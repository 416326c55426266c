//go:build !linux

package output

import (
	"errors"
	"os"
)

// createUnnamed reports false: only Linux has files with no name.
func createUnnamed(string) (*os.File, bool) { return nil, false }

func link(*os.File, string, bool) error { return errors.ErrUnsupported }
