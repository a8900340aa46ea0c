// Package e2e tests the binaries in bin/ against real servers. A program that is not installed is a failure.
// The only test that may skip is the one that needs the history of the repository.
package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

var nvml *fakenvml.Object

func TestMain(m *testing.M) {
	dir := Must(os.MkdirTemp("", "fakenvml"))
	defer func() { _ = os.RemoveAll(dir) }()
	nvml = Must(fakenvml.Compile(dir))
	m.Run()
}

func binary(name string) string { return Must(filepath.Abs("../../../bin/" + name)) }

func installed(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatalf("%v; .ci/run installs what these tests need", err)
	}
	return path
}

func freeAddress() string {
	l := Must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = l.Close() }()
	return l.Addr().String()
}

func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}
