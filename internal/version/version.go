// Package version names this build.
package version

import "runtime/debug"

// release is set by the linker in release builds.
var release string

// String returns the release's name, else the module version that Go stamped.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	}
	return "devel"
}
