//go:build unix

package kmsg

import (
	"io"
	"os"
	"syscall"
)

// deviceOf takes a file that was opened with O_NONBLOCK.
func deviceOf(file *os.File) device {
	return func(buffer []byte, wait bool) (n int, err error) {
		if wait {
			return file.Read(buffer)
		}
		raw, err := file.SyscallConn()
		if err != nil {
			return 0, err
		}
		if controlErr := raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), buffer) }); controlErr != nil {
			return 0, controlErr
		}
		if n == 0 && err == nil {
			return 0, io.EOF
		}
		return n, err
	}
}
