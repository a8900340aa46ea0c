//go:build !unix

package safedir

import "os"

const openFlags = os.O_RDONLY

// isTrusted trusts every file, since these systems have no Unix owners and modes to go by.
func isTrusted(_, _ os.FileInfo) bool { return true }
