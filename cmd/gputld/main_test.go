//go:build linux && cgo

package main

import (
	"os"
	"os/exec"
	"testing"

	"github.com/gputl/gputl/internal/cli"
	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

var nvml *fakenvml.Object

// The test binary is also the daemon, so that the race detector sees that too.
const asDaemon, asCLI = "GPUTL_TEST_AS_DAEMON", "GPUTL_TEST_AS_CLI"

func TestMain(m *testing.M) {
	if os.Getenv(asDaemon) != "" {
		main()
		return
	}
	if os.Getenv(asCLI) != "" {
		os.Exit(cli.Main(os.Args[1:]))
	}
	dir := Must(os.MkdirTemp("", "fakenvml"))
	defer func() { _ = os.RemoveAll(dir) }()
	nvml = Must(fakenvml.Compile(dir))
	m.Run()
}

func command(t testing.TB, args ...string) *exec.Cmd {
	cmd := DaemonCommand(t, Must(os.Executable()), args...)
	cmd.Env = append(cmd.Env, asDaemon+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

func start(t testing.TB, args ...string) *Daemon {
	t.Helper()
	return StartDaemon(t, command(t, args...))
}

func startOnFake(t testing.TB, args ...string) (*Daemon, *fakenvml.Library) {
	t.Helper()
	lib := nvml.New(t)
	d := start(t, append(args, "--nvml.library="+lib.Path)...)
	d.Await(t, "gpu_up", 1, 1, 1, 1, 1, 1, 1, 1)
	return d, lib
}

// gputl returns all that a command prints, whether or not it fails.
func gputl(t testing.TB, args ...string) string {
	cmd := exec.Command(Must(os.Executable()), args...)
	cmd.Env = append(os.Environ(), asCLI+"=1", "GORACE=atexit_sleep_ms=0", "GPUTLD_STATE_DIR="+t.TempDir())
	out, _ := cmd.CombinedOutput()
	return string(out)
}
