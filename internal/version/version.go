// Package version says which build of Amend is running.
package version

import (
	"runtime/debug"
	"sync"
)

// String returns the module's version as the Go toolchain recorded it.
func String() string { return read() }

var read = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "v0.0.0-dev"
})
