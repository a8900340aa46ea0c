//go:build linux && cgo

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

// The soak test measures the daemon from within, where it can collect garbage first. The daemon's own metrics also
// count garbage and the scrape itself, and that noise hides a slow leak.
const (
	// underSoak is the variable that makes the daemon obey the two signals.
	underSoak = "GPUTL_TEST_UNDER_SOAK"
	// usageSignal makes the daemon print its usage.
	usageSignal = syscall.SIGUSR1
	// leakSignal makes the daemon leak one goroutine, one file and leakedBytes of memory.
	leakSignal  = syscall.SIGUSR2
	leakedBytes = 256 << 10
)

// A usage is how much a process holds of each resource.
type usage map[string]int

const (
	goroutines    = "goroutines"
	openFiles     = "open files"
	threads       = "threads"
	heapBytes     = "bytes of live heap"
	residentBytes = "bytes of resident memory"
)

func init() {
	if os.Getenv(underSoak) == "" {
		return
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, usageSignal, leakSignal)
	go func() {
		for received := range signals {
			if received == leakSignal {
				leak()
			} else {
				fmt.Printf("usage: %s\n", Must(json.Marshal(ownUsage())))
			}
		}
	}()
}

// leaked keeps the garbage collector from freeing the memory and from closing the files.
var leaked []any

func leak() {
	go func() { select {} }()
	leaked = append(leaked, Must(os.Open(os.DevNull)), make([]byte, leakedBytes))
}

func ownUsage() usage {
	self := Must(procfs.Self())
	files := Must(self.FileDescriptorsLen())
	// It takes two collections to empty a sync.Pool.
	runtime.GC()
	debug.FreeOSMemory()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	stat := Must(self.Stat())
	return usage{
		goroutines:    runtime.NumGoroutine(),
		openFiles:     files,
		threads:       stat.NumThreads,
		heapBytes:     int(memory.HeapAlloc),
		residentBytes: stat.ResidentMemory(),
	}
}

var usageLine = regexp.MustCompile(`(?m)^usage: (\{.*\})$`)

// askUsage returns the present usage of a daemon that was started with underSoak.
func askUsage(t *testing.T, d *Daemon) usage {
	logged := len(d.Log())
	Check(d.Cmd.Process.Signal(usageSignal))
	var line []string
	Eventually(t, "the daemon has printed its usage", func() bool {
		line = usageLine.FindStringSubmatch(d.Log()[logged:])
		return line != nil
	})
	var result usage
	Check(json.Unmarshal([]byte(line[1]), &result))
	return result
}
