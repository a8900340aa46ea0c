package store

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// These errors say why a File refuses to be written at all. Open puts the file's path in front of them.
var (
	ErrCorrupt = errors.New("it is corrupt; move it away and restart to begin anew")
	ErrNewer   = errors.New("it was written by a newer version")
	ErrLocked  = errors.New("another process is using it")
)

// Reason returns a short name for an error of this package, for use as a metric's label.
func Reason(err error) string {
	switch {
	case errors.Is(err, ErrCorrupt):
		return "corrupt"
	case errors.Is(err, ErrNewer):
		return "newer_version"
	case errors.Is(err, ErrLocked):
		return "locked"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return "disk_full"
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return "no_permission"
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "timeout"
	}
	return "other"
}
