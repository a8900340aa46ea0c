// Package buildinfo tells a binary its version.
package buildinfo

import (
	"runtime/debug"

	"github.com/prometheus/common/version"
)

// Print returns the text of --version. Where the linker set no version, as
// with "go install", it first takes the module's, so the build_info metric has it too.
func Print(program string) string {
	if info, ok := debug.ReadBuildInfo(); ok && version.Version == "" {
		version.Version = info.Main.Version
	}
	return version.Print(program)
}
