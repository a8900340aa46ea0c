// Package statedir knows what is where in gputld's state folder, for the daemon and its client alike.
package statedir

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unicode"

	"github.com/gputl/gputl/internal/base/store"
)

// A Dir is a state folder.
type Dir string

// System is the folder of a gputld that runs as root.
const System Dir = "/var/lib/gputl"

// Default returns this user's folder, or "" if the user has no home.
func Default() Dir {
	base := os.Getenv("XDG_STATE_HOME")
	switch home, err := os.UserHomeDir(); {
	case os.Geteuid() == 0:
		return System
	case runtime.GOOS == "windows":
		base = os.Getenv("LOCALAPPDATA")
	case base == "" && err == nil:
		base = filepath.Join(home, ".local", "state")
	}
	if base == "" {
		return ""
	}
	return Dir(filepath.Join(base, "gputl"))
}

// Socket is the path of the API's socket.
func (d Dir) Socket() string { return filepath.Join(string(d), "gputld.sock") }

// Token is the path of the API's token.
func (d Dir) Token() string { return filepath.Join(string(d), "token") }

// SlurmJobs is the folder of the prolog's records.
func (d Dir) SlurmJobs() string { return filepath.Join(string(d), "slurm-jobs") }

// SlurmDrains is the path of the hooks' record of drains.
func (d Dir) SlurmDrains() string { return filepath.Join(string(d), "slurm-drains.json") }

// Files are the paths of what is stored about one source's GPUs. An empty one stores nothing.
type Files struct{ Health, Registry, Policy, Changes string }

// Files returns a source's paths. Simulated GPUs must never be missed on a real machine, so each has its own.
func (d Dir) Files(source string) Files {
	path := func(name string) string { return filepath.Join(string(d), source, name+".json") }
	return Files{path("health"), path("registry"), path("policy"), path("changes")}
}

// EnsureToken returns the token, and first makes one if there is none that only its owner can read.
func (d Dir) EnsureToken() (string, error) {
	if info, err := os.Lstat(d.Token()); err == nil && (info.Mode() == 0o600 || runtime.GOOS == "windows") {
		if token, _ := ReadToken(d.Token()); len(token) >= 16 {
			return token, nil
		}
	}
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return "", err
	}
	token := rand.Text()
	if err := store.Replace(d.Token(), []byte(token+"\n")); err != nil {
		return "", err
	}
	return token, nil
}

// ReadToken returns the token in a file.
func ReadToken(path string) (string, error) {
	data, err := os.ReadFile(path)
	token := strings.TrimSpace(string(data))
	if strings.ContainsFunc(token, unicode.IsControl) {
		return "", fmt.Errorf("%s is not a token, which is one line of text", path)
	}
	return token, err
}
