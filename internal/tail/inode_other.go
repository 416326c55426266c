//go:build !linux

package tail

import "io/fs"

// InodeOf returns "": on this system a file is known only by its path.
func InodeOf(string) string { return "" }

// On Windows a file that is held open cannot be replaced, and its name is not free once it is removed.
const holdsFiles = false

func isDeleted(fs.FileInfo) bool { return false }
