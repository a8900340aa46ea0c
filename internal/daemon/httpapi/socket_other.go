//go:build !linux

package httpapi

import "syscall"

// keepPrivate does nothing, because only Linux can set a socket's mode before the socket has a name.
func keepPrivate(_, _ string, _ syscall.RawConn) error { return nil }
