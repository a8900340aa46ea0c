//go:build linux && cgo && !gpu

package nvidia

import (
	"testing"
	"time"

	"github.com/gputl/gputl/internal/fakenvml"
)

func TestProcessListsAreMerged(t *testing.T) {
	r := newRig(t, 1)
	r.scrape().Want(t, "gpu_processes", 2)
	lib.All().SetAll(map[string]int64{
		"memory.used":    31000 * mib,
		"graphics.count": 2, "graphics.0.pid": 4_200_001, "graphics.0.memory": 20000 * mib, "graphics.1.pid": 7, "graphics.1.memory": -1,
		"mps.count": 1, "mps.0.pid": 8, "mps.0.memory": 500 * mib,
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
