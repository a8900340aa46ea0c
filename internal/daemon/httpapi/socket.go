package httpapi

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"
)

// listenOnSocket listens on a socket that only this user can open.
func listenOnSocket(ctx context.Context, path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	config := net.ListenConfig{Control: keepPrivate}
	listener, err := config.Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		_ = listener.Close()
		return nil, err
	}
	return listener, nil
}

// removeStaleSocket removes a socket that a crash has left behind. It fails if the socket is in use.
func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	isSocket := err == nil && info.Mode()&fs.ModeSocket != 0
	if !isSocket {
		return nil
	}
	if conn, err := net.DialTimeout("unix", path, time.Second); err == nil {
		_ = conn.Close()
		return fmt.Errorf("another gputld is listening on %s", path)
	}
	_ = os.Remove(path) // If the file stays, Listen reports it.
	return nil
}
