package collector

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
	"github.com/gputl/gputl/internal/base/series"
)

// maxProcesses caps the series that a GPU's users can cause in one scrape. MPS has room for 60 clients.
const maxProcesses = 64

func newProcesses() part {
	t := newTable(readings.Process, "gpu_instance", "pid")
	info := series.NewGPUFamily("gpu_process_info", "A process on the GPU, and the name that it gives itself.", "gpu_instance", "pid", "process_name")
	return part{append([]*series.Family{info}, t.families...), func(w *series.Writer, g *gpu.GPU, labels series.Labels) {
		processes := g.Readings.Processes.Or(nil)
		if len(processes) > maxProcesses {
			processes = slices.SortedStableFunc(slices.Values(processes), func(a, b gpu.Process) int {
				return cmp.Compare(b.MemoryBytes.Or(0), a.MemoryBytes.Or(0))
			})[:maxProcesses]
		}
		for i := range processes {
			p := &processes[i]
			process := labels.With("gpu_instance", p.GPUInstance.String(), "pid", strconv.Itoa(p.PID))
			w.Add(info, 1, process, series.Pairs("process_name", p.Name))
			t.collect(w, p, process)
		}
	}}
}
