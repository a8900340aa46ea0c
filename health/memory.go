package health

import (
	"fmt"
	"regexp"
)

var (
	leakSize = &Setting{"held_gib", 2, "The driver's own reservation, which older drivers count as used, is about 1 GiB at most."}
	leakFor  = &Setting{"sustained_seconds", 300, "The memory of a large job takes a while to come back after it ends."}
)

// On the Grace superchips GPU memory is a NUMA node, in which Linux keeps its page cache.
var sharedWithHost = regexp.MustCompile(`\bG[HB]\d`)

var memoryCheck = &check{
	name: "memory", about: "Memory is held, but by no process.",
	settings: []*Setting{leakSize, leakFor},
	examine: func(e *Exam) {
		used, ok := e.GPU.Readings.Memory.UsedBytes.Get()
		gib := used / (1 << 30)
		processes, listed := e.GPU.Readings.Processes.Get()
		switch {
		case !ok:
		case gib < e.value(leakSize):
			e.Pass()
		case len(processes) > 0:
			// A new job on top of a leak is no cure.
			for _, p := range processes {
				gib -= p.MemoryBytes.Or(used) / (1 << 30)
			}
			if gib < e.value(leakSize) || e.record.find(e.check, "held_by_no_process") == nil {
				e.Pass()
			}
		case listed && !e.Node.Driver.HidesProcesses && !sharedWithHost.MatchString(e.GPU.Model):
			e.Fail(Condition{Reason: "held_by_no_process", Action: ResetGPU, For: e.duration(leakFor), Message: fmt.Sprintf("%.1f GiB of memory is in use, but no process is on the GPU.", gib)})
		}
	},
}
