//go:build !linux

package upgrade

import (
	"errors"
	"net"
)

// Sockets are those that systemd passed to this process.
type Sockets struct{ Listeners []net.Listener }

// Activated fails, since only Linux has systemd.
func Activated() (Sockets, error) { return Sockets{}, errors.ErrUnsupported }

// Exec fails, since only Linux loads NVML.
func Exec(Sockets) error { return errors.ErrUnsupported }
