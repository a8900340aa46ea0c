//go:build unix

package safedir

import (
	"os"
	"syscall"
)

// A file that was swapped for a pipe must not block.
const openFlags = os.O_RDONLY | syscall.O_NONBLOCK

func isTrusted(file, folder os.FileInfo) bool {
	owner := file.Sys().(*syscall.Stat_t).Uid
	return file.Mode()&0o002 == 0 && (owner == 0 || int(owner) == os.Geteuid() || owner == folder.Sys().(*syscall.Stat_t).Uid)
}
