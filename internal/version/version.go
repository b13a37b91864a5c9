// Package version says which build of Amend is running.
package version

import (
	"runtime/debug"
	"sync"
)

// released is set by the linker, in a release.
var released string

// String returns the release's version, or else the module's as the Go toolchain recorded it.
func String() string { return read() }

var read = sync.OnceValue(func() string {
	if released != "" {
		return released
	} else if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "v0.0.0-dev"
})
