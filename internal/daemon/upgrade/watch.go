// Package upgrade carries gputld across an upgrade of the NVIDIA driver. NVML must match the kernel module, and a
// process cannot unload it, so the process has to restart.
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

const checkInterval = 2 * time.Second

// A Watcher notices when the NVML in this process has gone out of date.
type Watcher struct {
	// Sysfs and Procfs are where the host's /sys and /proc are mounted.
	Sysfs  string
	Procfs string
	// Snapshot returns a recent snapshot.
	Snapshot func() *gpu.Snapshot

	// firstVersion is the version of the kernel module for which NVML was loaded. It is "" until a module is seen.
	firstVersion string
}

// Wait blocks until the process must restart, and returns why. It returns "" if ctx ends first.
func (w *Watcher) Wait(ctx context.Context) string {
	w.firstVersion = w.moduleVersion()
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ""
		case <-ticker.C:
			if reason := w.reasonToRestart(); reason != "" {
				return reason
			}
		}
	}
}

// reasonToRestart returns only reasons that a restart removes, so that the process cannot restart in a loop.
func (w *Watcher) reasonToRestart() string {
	snapshot := w.Snapshot()
	if snapshot.Paused {
		// A new process would open the driver again in the middle of the upgrade.
		return ""
	}
	version := w.moduleVersion()
	if w.firstVersion == "" {
		w.firstVersion = version
	}
	if version != "" && version != w.firstVersion {
		return fmt.Sprintf("the kernel module went from version %s to %s", w.firstVersion, version)
	}
	// The new module may have come before the new library, or after this process loaded the old library.
	mismatch := snapshot.DriverError != nil && snapshot.DriverError.Reason == gpu.ReasonVersionMismatch
	if mismatch && libraryReplaced() {
		return "the NVML library was replaced on disk"
	}
	return ""
}

var versionNumber = regexp.MustCompile(`\b\d{3,}\.\d+(\.\d+)?\b`)

// moduleVersion returns "" while no module is loaded.
func (w *Watcher) moduleVersion() string {
	paths := []string{
		filepath.Join(w.Sysfs, "module/nvidia/version"),
		filepath.Join(w.Procfs, "driver/nvidia/version"),
	}
	for _, path := range paths {
		if data, err := os.ReadFile(path); err == nil {
			return string(versionNumber.Find(data))
		}
	}
	return ""
}

// libraryReplaced reports whether the NVML file that this process has mapped is gone from the disk.
func libraryReplaced() bool {
	mappings, _ := os.ReadFile("/proc/self/maps") // If this cannot be read, the library counts as unchanged.
	for line := range strings.Lines(string(mappings)) {
		if strings.Contains(line, "libnvidia-ml") && strings.HasSuffix(line, " (deleted)\n") {
			return true
		}
	}
	return false
}
