//go:build !linux

package pipeline

// inodeOf returns "": on this system a file is known only by its path.
func inodeOf(string) string { return "" }
