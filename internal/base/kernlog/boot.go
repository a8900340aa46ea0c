package kernlog

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// BootID returns the kernel's id for this boot, or "" if it cannot be read. procPath is where /proc is mounted.
func BootID(procPath string) string {
	id, _ := os.ReadFile(filepath.Join(procPath, "sys/kernel/random/boot_id"))
	return strings.TrimSpace(string(id))
}

// BootTime returns when the kernel started, rounded down to a whole second.
// It returns the zero time if that cannot be read, as on a system that has no /proc.
func BootTime(procPath string) time.Time {
	proc, err := procfs.NewFS(procPath)
	if err != nil {
		return time.Time{}
	}
	stat, err := proc.Stat()
	if err != nil || stat.BootTime == 0 {
		return time.Time{}
	}
	return time.Unix(int64(stat.BootTime), 0)
}
