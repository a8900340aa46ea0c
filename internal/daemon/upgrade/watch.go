// Package upgrade carries gputld across an upgrade of the NVIDIA driver. NVML
// must match the kernel module, and a process cannot unload it, so the
// process has to start anew.
package upgrade

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

const checkEvery = 2 * time.Second

// A Watcher tells when the NVML in this process has gone out of date.
type Watcher struct {
	// Sysfs and Procfs are where those are mounted.
	Sysfs, Procfs string
	// Snapshot returns a recent one.
	Snapshot func() *gpu.Snapshot

	// module is the version for which the library was loaded, once that is known.
	module string
}

// Wait returns why the process must start anew, or "" when ctx ends.
func (w *Watcher) Wait(ctx context.Context) string {
	w.module = w.moduleVersion()
	ticker := time.NewTicker(checkEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ""
		case <-ticker.C:
			if why := w.check(); why != "" {
				return why
			}
		}
	}
}

// check gives only reasons that a new start removes, so that starts cannot loop.
func (w *Watcher) check() string {
	snapshot, version := w.Snapshot(), w.moduleVersion()
	if snapshot.Paused { // A new process would take the driver back in the middle of the upgrade.
		return ""
	}
	if version != "" && w.module != "" && version != w.module {
		return fmt.Sprintf("the kernel module went from version %s to %s", w.module, version)
	}
	if w.module == "" {
		w.module = version
	}
	// The new module may have come before the new library, or after this process loaded the old one.
	if err := snapshot.DriverError; err != nil && err.Reason == gpu.ReasonVersionMismatch && libraryReplaced() {
		return "the NVML library was replaced on disk"
	}
	return ""
}

var versionNumber = regexp.MustCompile(`\b\d{3,}\.\d+(\.\d+)?\b`)

// moduleVersion is "" while no module is loaded.
func (w *Watcher) moduleVersion() string {
	for _, path := range []string{filepath.Join(w.Sysfs, "module/nvidia/version"), filepath.Join(w.Procfs, "driver/nvidia/version")} {
		if data, err := os.ReadFile(path); err == nil {
			return string(versionNumber.Find(data))
		}
	}
	return ""
}

func libraryReplaced() bool {
	maps, _ := os.ReadFile("/proc/self/maps") // Without it, nothing seems replaced.
	for line := range strings.Lines(string(maps)) {
		if strings.Contains(line, "libnvidia-ml") && strings.HasSuffix(line, " (deleted)\n") {
			return true
		}
	}
	return false
}
