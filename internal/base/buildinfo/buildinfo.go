// Package buildinfo tells a binary its version.
package buildinfo

import (
	"runtime/debug"

	"github.com/prometheus/common/version"
)

// Print returns the text of --version. If the linker set no version, as with "go install", Print first sets it to
// the module's version, so that the build_info metric has that too.
func Print(program string) string {
	if info, ok := debug.ReadBuildInfo(); ok && version.Version == "" {
		version.Version = info.Main.Version
	}
	return version.Print(program)
}
