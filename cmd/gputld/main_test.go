//go:build linux && cgo

package main

import (
	"os"
	"os/exec"
	"testing"

	"github.com/gputl/gputl/internal/cli"
	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/policy"
)

var nvml *fakenvml.Object

// With one of these variables set, the test binary acts as gputld or gputl, so that the race detector sees them too.
const (
	asDaemon = "GPUTL_TEST_AS_DAEMON"
	asCLI    = "GPUTL_TEST_AS_CLI"
)

func TestMain(m *testing.M) {
	if os.Getenv(asDaemon) != "" {
		main()
		return
	}
	if os.Getenv(asCLI) != "" {
		policy.Isolate()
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

func gputlCommand(t testing.TB, args ...string) *exec.Cmd {
	cmd := exec.Command(Must(os.Executable()), args...)
	cmd.Env = append(os.Environ(), asCLI+"=1", "GORACE=atexit_sleep_ms=0", "GPUTLD_STATE_DIR="+t.TempDir())
	return cmd
}

// gputl returns all that a command prints, whether or not it fails.
func gputl(t testing.TB, args ...string) string {
	out, _ := gputlCommand(t, args...).CombinedOutput()
	return string(out)
}
