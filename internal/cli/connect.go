package cli

import (
	"fmt"
	"net"
	"os"
	"time"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/statedir"
)

// stateDirs are where a gputld on this machine may keep its socket and token.
func stateDirs() []statedir.Dir {
	if dir := os.Getenv("GPUTLD_STATE_DIR"); dir != "" {
		return []statedir.Dir{statedir.Dir(dir)}
	}
	if own := statedir.Default(); own != "" {
		return []statedir.Dir{own, statedir.System}
	}
	return []statedir.Dir{statedir.System}
}

func defaultServer() string {
	for _, dir := range stateDirs() {
		if conn, err := net.DialTimeout("unix", dir.Socket(), time.Second); err == nil {
			_ = conn.Close()
			return "unix://" + dir.Socket()
		}
	}
	return api.DefaultAddress
}

func (e *env) client() (*api.Client, error) {
	server := e.server
	if server == "" {
		server = defaultServer()
	}
	c, err := api.NewClient(server)
	if err != nil {
		return nil, err
	}
	if e.tokenFile != "" {
		if c.Token, err = statedir.ReadToken(e.tokenFile); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
	}
	// This machine's token never goes to another machine unasked.
	for _, dir := range stateDirs() {
		if c.Token == "" && c.IsLoopback() {
			c.Token, _ = statedir.ReadToken(dir.Token())
		}
	}
	return c, nil
}
