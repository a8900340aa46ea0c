package httpapi

import "syscall"

// keepPrivate sets a socket's mode before it has a name, so that nobody can get in ahead of the chmod.
func keepPrivate(_, _ string, c syscall.RawConn) (err error) {
	if controlErr := c.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) }); controlErr != nil {
		return controlErr
	}
	return err
}
