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

// newProcessCollector exports each process by its PID.
func newProcessCollector() gpuCollector {
	info := series.NewGPUFamily("gpu_process_info",
		"Always 1, for each process on the GPU. The process_name label is the name that the process gives itself.",
		"gpu_instance", "pid", "process_name")
	table := newTable(readings.Process, "gpu_instance", "pid")

	collect := func(w *series.Writer, g *gpu.GPU, gpuLabels series.Labels) {
		processes := largestProcesses(g.Readings.Processes.Or(nil))
		for i := range processes {
			process := &processes[i]
			labels := gpuLabels.With("gpu_instance", process.GPUInstance.String(), "pid", strconv.Itoa(process.PID))
			w.Add(info, 1, labels, series.Pairs("process_name", process.Name))
			table.collect(w, process, labels)
		}
	}
	return gpuCollector{families: append([]*series.Family{info}, table.families...), collect: collect}
}

// largestProcesses returns the processes with the most memory, up to maxProcesses of them.
func largestProcesses(processes []gpu.Process) []gpu.Process {
	if len(processes) <= maxProcesses {
		return processes
	}
	// The snapshot is shared, so a copy is sorted.
	sorted := slices.Clone(processes)
	slices.SortStableFunc(sorted, func(a, b gpu.Process) int {
		return cmp.Compare(b.MemoryBytes.Or(0), a.MemoryBytes.Or(0))
	})
	return sorted[:maxProcesses]
}
