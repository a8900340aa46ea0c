//go:build !linux

package httpapi

import "syscall"

// keepPrivate does nothing: only on Linux has a socket a mode before it has a name.
func keepPrivate(_, _ string, _ syscall.RawConn) error { return nil }
