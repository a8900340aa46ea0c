package kernlog

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// BootID returns what tells this boot from all others, or "".
func BootID(procfs string) string {
	id, _ := os.ReadFile(filepath.Join(procfs, "sys/kernel/random/boot_id"))
	return strings.TrimSpace(string(id))
}

// BootTime returns when the kernel started, or zero.
func BootTime(procfs string) time.Time {
	stat, _ := os.ReadFile(filepath.Join(procfs, "stat"))
	for line := range strings.Lines(string(stat)) {
		if value, ok := strings.CutPrefix(line, "btime "); ok {
			if seconds, err := strconv.ParseInt(strings.TrimSpace(value), 10, 64); err == nil {
				return time.Unix(seconds, 0)
			}
		}
	}
	return time.Time{}
}
