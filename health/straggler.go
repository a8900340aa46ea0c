package health

import (
	"fmt"
	"math"
	"slices"

	"github.com/gputl/gputl/collector/gpu"
)

var (
	fullLoad     = &Setting{"full_load_ratio", 0.9, "Below this, clocks follow the work rather than the GPU's ability."}
	lagBehind    = &Setting{"slower_ratio", 0.15, "Sound chips at the same power differ by some percent."}
	stragglerFor = &Setting{"sustained_seconds", 300, "The ranks of a job take turns at phases that are heavy on power."}
	sameMemory   = &Setting{"same_job_memory_ratio", 0.05, "Ranks of one job have the same name and nearly the same memory. Separate jobs seldom do."}
)

var stragglerCheck = &check{
	name: "straggler", about: "At full load, the SM clock is well below that of like GPUs with the same job.",
	settings: []*Setting{fullLoad, lagBehind, stragglerFor, sameMemory, cleanUnderLoad},
	examine: func(e *Exam) {
		const reason = "slow_clock"
		r, full := &e.GPU.Readings, e.value(fullLoad)
		clock, ok := r.ClockHertz.SM.Get()
		if !ok || r.UtilizationRatio.Or(0) < full || r.Throttled.AppClocks.Or(false) {
			e.record.notHolding(e.check, reason)
			return
		}
		theirs := make([]float64, 0, 16)
		e.peerGPUs(func(g *gpu.GPU) {
			other := &g.Readings
			if v, ok := other.ClockHertz.SM.Get(); ok && other.UtilizationRatio.Or(0) >= full &&
				other.PowerLimitWatts.Or(0) <= r.PowerLimitWatts.Or(0) && !otherJobs(e.GPU, g) && sameJob(r, other, e.value(sameMemory)) {
				theirs = append(theirs, v)
			}
		})
		if len(theirs) == 0 {
			// With none to compare with, only a clock near the GPU's best proves anything.
			if best, known := r.ClockMaxHertz.SM.Get(); known && clock > best*(1-e.value(lagBehind)) {
				e.Pass()
			}
			e.record.notHolding(e.check, reason)
			return
		}
		slices.Sort(theirs)
		median := theirs[len(theirs)/2]
		e.judgeIf(clock <= median*(1-e.value(lagBehind)), reason, func() Condition {
			return Condition{
				For: e.duration(stragglerFor), LoadDependent: true,
				Message: fmt.Sprintf("At full load the SM clock is %.0f MHz, where like GPUs with the same job have %.0f MHz.", clock/1e6, median/1e6),
			}
		})
	},
}

// otherJobs reports whether Slurm says that two GPUs run different jobs. Pods say less: one job is often many of them.
func otherJobs(a, b *gpu.GPU) bool {
	if len(a.Workloads) != 1 || len(b.Workloads) != 1 {
		return false
	}
	x, y := a.Workloads[0].SlurmJob, b.Workloads[0].SlurmJob
	return x != "" && y != "" && x != y
}

func sameJob(a, b *gpu.Readings, tolerance float64) bool {
	ours, theirs := a.Processes.Or(nil), b.Processes.Or(nil)
	usedA, usedB := a.Memory.UsedBytes.Or(math.NaN()), b.Memory.UsedBytes.Or(math.NaN())
	sameSize := math.Abs(usedA-usedB) <= tolerance*max(usedA, usedB)
	if len(ours) == 0 || len(theirs) == 0 { // They are hidden.
		return sameSize
	}
	// The largest, since an X server or a monitor is on every GPU.
	p, q := largest(ours), largest(theirs)
	return p.PID == q.PID || p.Name == q.Name && sameSize
}

func largest(processes []gpu.Process) *gpu.Process {
	found := &processes[0]
	for i := range processes {
		if processes[i].MemoryBytes.Or(0) > found.MemoryBytes.Or(0) {
			found = &processes[i]
		}
	}
	return found
}
