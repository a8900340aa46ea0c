//go:build linux && cgo

package main

import (
	"os"
	"os/exec"
	"testing"

	"github.com/gputl/gputl/internal/fakenvml"
	. "github.com/gputl/gputl/internal/testkit"
)

var nvml *fakenvml.Object

// The test binary is also the daemon, so that the race detector sees that too.
const asDaemon = "GPUTL_TEST_AS_DAEMON"

func TestMain(m *testing.M) {
	if os.Getenv(asDaemon) != "" {
		main()
		return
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
