//go:build unix

package safedir

import (
	"os"
	"syscall"
)

// openFlags has O_NONBLOCK so that opening does not hang if the file was swapped for a pipe.
const openFlags = os.O_RDONLY | syscall.O_NONBLOCK

func isTrusted(file, folder os.FileInfo) bool {
	writableByAll := file.Mode()&0o002 != 0
	if writableByAll {
		return false
	}
	owner := ownerOf(file)
	return owner == 0 || owner == os.Geteuid() || owner == ownerOf(folder)
}

func ownerOf(info os.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }
