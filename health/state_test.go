package health_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestFileOfANewerVersionIsLeftAlone(t *testing.T) {
	const content = `{"version":2,"data":[]}`
	story(t, "H100", func(n *node) {
		WriteFile(n.dir, "state/health.json", content)
		n.start()
		n.xid(0, 79)
		n.want(0, "unhealthy reboot_node xid_79")
		n.scrape().Want(t, "gpu_health_store_error reason=newer_version", 1)
		report, err := n.monitor.Clear("0")
		Equal(t, "state after clear", report.Node.State, health.Healthy)
		ErrorIs(t, "error of clear", err, health.ErrNotStored)
		n.stop()
		Equal(t, "the file", string(Must(os.ReadFile(n.stateFile()))), content)
	})
}

func TestCorruptFileIsPutAsideAndNothingIsKnownToBeHealthy(t *testing.T) {
	for i, content := range []string{
		"", `{"version":1,"data":{`, `{"version":1,"data":{"node":{},"gpus":[null]}}`,
		`{"version":1,"data":{"node":{"findings":[{"state":"odd","action":"none"}]}}}`,
	} {
		story(t, "H100:2", func(n *node) {
			WriteFile(n.dir, "state/health.json", content)
			n.start()
			n.wantNode("unknown none findings_lost")
			n.scrape().Want(t, "gpu_health_store_up", 1)
			aside := Must(filepath.Glob(n.stateFile() + ".corrupt-*"))
			Equal(t, "the file that was put aside", string(Must(os.ReadFile(aside[0]))), content)

			n.nvml(0, 79)
			n.restart()
			n.want(0, "unhealthy reboot_node xid_79")
			n.want(1, "unknown none")
			if i%2 == 0 {
				n.reboot()
			} else {
				Must(n.monitor.Clear(health.NodeID))
			}
			n.want(1, healthy)
		})
	}
}

// The first release refuses a file in which a check other than xid has the key "event".
func TestFindingsOfLinesAreStoredSoThatADowngradeStarts(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.kernel(resetRequired)
		stored := string(Must(os.ReadFile(n.stateFile())))
		Lacks(t, "the file", stored, `"event":`)
		n.lines = nil
		n.restart()
		n.wantNode("unhealthy reset_gpu reset_required")
		n.reboot()
		n.wantNode(healthy)
	})
}

func TestStoringResumesWhenTheFolderCanBeWritten(t *testing.T) {
	story(t, "H100", func(n *node) {
		blocker := WriteFile(n.dir, "state", "a file where the folder should be")
		n.start()
		n.nvml(0, 79)
		n.scrape().Want(t, "gpu_health_store_up", 0)
		Check(os.Remove(blocker))
		n.wait(time.Minute)
		n.scrape().Want(t, "gpu_health_store_up", 1)
		n.restart()
		n.want(0, "unhealthy reboot_node xid_79")
	})
}

func TestSecondMonitorLeavesTheFileToTheFirst(t *testing.T) {
	running(t, "H100", func(n *node) {
		second := Must(health.NewMonitor(n.sampler, health.WithStateFile(n.stateFile())))
		Gather(t, second).Want(t, "gpu_health_store_error reason=locked", 1)
		ErrorIs(t, "error of Close", second.Close(), health.ErrNotStored)
	})
}

func TestStormIsNotWrittenEventByEvent(t *testing.T) {
	running(t, "H100", func(n *node) {
		n.xid(0, 119)
		writes, last := 0, ""
		for i := range 600 { // A minute of 20 a second, harmless and serious.
			n.xid(0, []int{45, 119}[i%2])
			n.nvml(0, 13)
			if now := string(Must(os.ReadFile(n.stateFile()))); now != last {
				writes, last = writes+1, now
			}
		}
		AtMost(t, "writes in a minute", writes, 8)
		n.wait(time.Minute)
		Check(os.Remove(n.stateFile()))
		n.wait(time.Hour)
		Equal(t, "files written in a quiet hour", len(Must(filepath.Glob(n.stateFile()))), 0)
	})
}

func heap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryIsBoundedWhateverALogSays(t *testing.T) {
	running(t, "H100", func(n *node) {
		flood := func(from, to int) int64 {
			for i := from; i < to; i++ {
				n.log <- gpu.Event{
					Time:     time.Now(),
					Kind:     []gpu.EventKind{gpu.EventXid, gpu.EventSXid}[i%2],
					Code:     i / 2,
					PCIBusID: address(i / 2 % 3 * i),
					Origin:   gpu.OriginLog,
					Detail:   "Fatal",
					Place:    gpu.LogPlace{Log: address(i)},
				}
			}
			n.wait(time.Minute)
			return heap()
		}
		before := flood(0, 10_000)
		AtMost(t, "growth of the heap in bytes", flood(10_000, 30_000)-before, 1<<20)
	})
}
