//go:build linux && cgo && !gpu

package nvidia

import (
	"fmt"
	"testing"
	"time"

	"github.com/gputl/gputl/internal/dev/fakenvml"
)

func TestProcessListsAreMerged(t *testing.T) {
	r := newRig(t, 1)
	r.scrape().Want(t, "gpu_processes", 2)
	lib.All().SetAll(map[string]int64{
		"memory.used":    31000 * mib,
		"graphics.count": 2, "graphics.0.pid": 4_200_001, "graphics.0.memory": 20000 * mib, "graphics.1.pid": 7,
		"graphics.1.memory": -1,
		"mps.count":         1, "mps.0.pid": 8, "mps.0.memory": 500 * mib,
	})
	s := r.scrapeAfter(time.Second)
	s.Want(t, "gpu_processes", 4)
	s.Want(t, "gpu_process_memory_used_bytes", 20000*mib, 9990*mib, 500*mib)
	s.Want(t, "gpu_process_info pid=7", 1)
	s.Want(t, "gpu_read_errors_total type=implausible", 0)
}

func TestPartOfAProcessListIsNotServed(t *testing.T) {
	for _, list := range []string{"compute", "graphics"} {
		t.Run(list, func(t *testing.T) {
			r := newRig(t, 1)
			r.scrape()
			lib.All().Set(list+".lie", 1) // This makes go-nvml panic.
			s := r.scrapeAfter(time.Minute)
			s.Want(t, "gpu_processes")
			s.Want(t, "gpu_temperature_celsius", 60)
			s.Want(t, "gpu_read_errors_total type=call", 1)
			lib.All().Unset(list + ".lie")
			r.scrapeAfter(time.Second).Want(t, "gpu_processes", 2)
		})
	}
}

func TestProcessUtilization(t *testing.T) {
	r := newRig(t, 1, WithProcessUtilization(func(string) bool { return true }))
	r.scrape().Want(t, "gpu_process_utilization_ratio", 0.8, 0)
	lib.All().Set("compute.0.utilization", 0)
	r.scrape().Want(t, "gpu_process_utilization_ratio", 0, 0)
	lib.All().Fail("nvmlDeviceGetProcessUtilization", fakenvml.NotSupported)
	r.scrape().Want(t, "gpu_process_utilization_ratio")
}

func TestProcessRecordsOfEitherSize(t *testing.T) {
	const detailList = "nvmlDeviceGetRunningProcessDetailList"
	for _, c := range []struct {
		version string
		long    int64
		without []string
	}{
		{"530.41.03", 0, []string{detailList}},
		{"535.43.02", 1, []string{detailList}},
		{"535.54.03", 1, []string{detailList}},
		{"535.86.10", 1, []string{detailList}},
		{"535.98", 0, []string{detailList}},
		{"535.104.05", 0, nil},
		{"535.43.28", 0, nil},
	} {
		t.Run(c.version, func(t *testing.T) {
			t.Parallel()
			l := object.New(t, c.without...)
			l.Driver().SetText("version", c.version)
			l.Driver().Set("gpus", 2)
			l.Events().Set("wait", 1000)
			l.All().Set("processes.long", c.long)

			const each = 20 // More than the first buffer holds.
			whole, sliced := l.GPU(0), l.GPU(1)
			sliced.Partition(1, fakenvml.SevenSlices()[0])
			sliced.Set("mig.unprivileged", 1)
			fill := func(scope fakenvml.Scope, list string, firstPID int64) {
				scope.Set(list+".count", each)
				for i := range int64(each) {
					scope.Set(fmt.Sprintf("%s.%d.pid", list, i), firstPID+i)
					scope.Set(fmt.Sprintf("%s.%d.memory", list, i), (firstPID+i)*mib)
				}
			}
			fill(whole, "compute", 100)
			fill(whole, "graphics", 200)
			fill(whole, "mps", 300)
			fill(sliced.MIG(0), "compute", 400)
			sliced.MIG(0).Set("processes.long", c.long)

			s := scrapeInChild(t, l.Path)
			s.Want(t, "gpu_processes", 3*each, each)
			for _, pid := range []int{100, 101, 119, 219, 319, 419} {
				s.Want(t, fmt.Sprint("gpu_process_memory_used_bytes pid=", pid), float64(pid*mib))
			}
		})
	}
}

func TestLongProcessRecordsThatNeverFit(t *testing.T) {
	l := object.New(t, "nvmlDeviceGetRunningProcessDetailList")
	l.Driver().SetText("version", "535.54.03")
	l.Driver().Set("gpus", 1)
	l.Events().Set("wait", 1000)
	l.All().SetAll(map[string]int64{"processes.long": 1, "compute.lie": 1})
	s := scrapeInChild(t, l.Path)
	s.Want(t, "gpu_up", 1)
	s.Want(t, "gpu_processes")
}
