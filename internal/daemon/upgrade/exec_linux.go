package upgrade

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/coreos/go-systemd/v22/activation"
	"golang.org/x/sys/unix"
)

// Sockets are those that systemd passed to this process. They are kept open so that Exec can pass them on.
type Sockets struct {
	files     []*os.File
	Listeners []net.Listener
}

// Activated takes the sockets that systemd passed.
func Activated() (Sockets, error) {
	s := Sockets{files: activation.Files(false)}
	if len(s.files) == 0 {
		return s, errors.New("systemd passed no socket; start gputld from a .socket unit, or drop --web.systemd-socket")
	}
	for _, f := range s.files {
		listener, err := net.FileListener(f)
		if err != nil {
			return s, fmt.Errorf("use systemd's socket: %w", err)
		}
		s.Listeners = append(s.Listeners, listener)
	}
	return s, nil
}

// Exec replaces the process with a new start of itself, under the same PID. It returns only on failure.
func Exec(s Sockets) error {
	// Clearing close-on-exec passes the sockets on.
	for _, f := range s.files {
		if _, err := unix.FcntlInt(f.Fd(), unix.F_SETFD, 0); err != nil {
			return err
		}
	}
	// The program is run by its own path, not by /proc/self/exe, so that the process keeps its name.
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return unix.Exec(program, os.Args, os.Environ())
}
