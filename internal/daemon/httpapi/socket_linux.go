package httpapi

import "syscall"

// keepPrivate sets a socket's mode before the socket has a name, so that nobody can connect ahead of the chmod.
func keepPrivate(_, _ string, conn syscall.RawConn) error {
	var chmodErr error
	err := conn.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), 0o600) })
	if err != nil {
		return err
	}
	return chmodErr
}
