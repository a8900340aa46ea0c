//go:build !unix

package safedir

import "os"

const openFlags = os.O_RDONLY

func isTrusted(_, _ os.FileInfo) bool { return true }
