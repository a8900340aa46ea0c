package kernlog_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/gputl/gputl/internal/base/kernlog"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestBootTime(t *testing.T) {
	const cpus = "cpu  10 0 20 300 1 0 2 0 0 0\ncpu0 10 0 20 300 1 0 2 0 0 0\nintr 7 3 4\n"
	for stat, want := range map[string]time.Time{
		cpus + "btime 1770091506\nprocesses 90\n": time.Unix(1770091506, 0),
		cpus:                  {},
		cpus + "btime soon\n": {},
	} {
		proc := t.TempDir()
		WriteFile(proc, "stat", stat)
		Equal(t, "boot time in "+stat, kernlog.BootTime(proc), want)
	}
	Equal(t, "boot time with no stat file", kernlog.BootTime(t.TempDir()), time.Time{})
	Equal(t, "boot time with no /proc", kernlog.BootTime(filepath.Join(t.TempDir(), "none")), time.Time{})
}
