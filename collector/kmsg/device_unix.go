//go:build unix

package kmsg

import (
	"io"
	"os"
	"syscall"
)

// deviceOf takes a file that was opened with O_NONBLOCK.
func deviceOf(file *os.File) device {
	return func(buffer []byte, wait bool) (int, error) {
		if wait {
			return file.Read(buffer)
		}
		return readWithoutWaiting(file, buffer)
	}
}

// readWithoutWaiting goes round Go's poller, which would wait for data where the kernel answers EAGAIN.
func readWithoutWaiting(file *os.File, buffer []byte) (int, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return 0, err
	}
	var n int
	var readErr error
	err = raw.Control(func(fd uintptr) { n, readErr = syscall.Read(int(fd), buffer) })
	if err != nil {
		return 0, err
	}
	if n == 0 && readErr == nil {
		return 0, io.EOF
	}
	return n, readErr
}
