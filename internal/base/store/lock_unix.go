//go:build unix

package store

import (
	"errors"
	"os"
	"syscall"
)

// lock takes a lock that lasts until the file is closed, or the process ends.
func lock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	// A file system that has no locks is used without.
	if errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		_ = file.Close()
		return nil, ErrLocked
	}
	return file, nil
}
