package health

import (
	"fmt"
	"math"
	"slices"

	"github.com/gputl/gputl/collector/gpu"
)

// stragglerCheck's advice is in whatToInspect, in internal/render/text/nextstep.go.
var stragglerCheck = &check{
	name:     "straggler",
	about:    "At full load, the SM clock is well below that of the GPUs of the same model that run the same job.",
	settings: []*Setting{fullLoad, lagBehind, stragglerFor, sameMemory, cleanUnderLoad},
	examine:  examineStraggler,
	faults:   []simulatedFault{{kind: "straggler", reason: "slow_clock"}},
}

var (
	fullLoad = &Setting{
		Name:  "full_load_ratio",
		Value: 0.9,
		Rationale: "GPUs are compared only from this utilisation up. " +
			"Below it, clocks follow the work rather than the GPU's ability.",
	}
	lagBehind = &Setting{
		Name:  "slower_ratio",
		Value: 0.15,
		Rationale: "A straggler's clock is at least this share below the median of the other GPUs. " +
			"Sound chips at the same power differ by a few percent.",
	}
	stragglerFor = &Setting{
		Name:  "sustained_seconds",
		Value: 300,
		Rationale: "The GPU must be slower for this long, " +
			"since the ranks of a job take turns at phases that are heavy on power.",
	}
	sameMemory = &Setting{
		Name:  "same_job_memory_ratio",
		Value: 0.05,
		Rationale: "Two GPUs run the same job if their processes have the same name, and their memory in use differs " +
			"by at most this share. The ranks of one job are that close, and separate jobs seldom are.",
	}
)

func examineStraggler(e *Exam) {
	const reason = "slow_clock"
	readings := &e.GPU.Readings
	clock, known := readings.ClockHertz.SM.Get()
	atFullLoad := readings.UtilizationRatio.Or(0) >= e.value(fullLoad)
	clocksSetByUser := readings.Throttled.AppClocks.Or(false)
	if !known || !atFullLoad || clocksSetByUser {
		e.record.notHolding(e.check, reason)
		return
	}

	slowShare := 1 - e.value(lagBehind)
	peerClock, hasPeers := medianPeerClock(e)
	if !hasPeers {
		// With no GPU to compare with, only a clock near the GPU's maximum proves anything.
		maxClock, hasMaxClock := readings.ClockMaxHertz.SM.Get()
		if hasMaxClock && clock > maxClock*slowShare {
			e.Pass()
		}
		e.record.notHolding(e.check, reason)
		return
	}
	e.failIf(clock <= peerClock*slowShare, reason, func() Condition {
		const format = "At full load the SM clock is %.0f MHz, where other GPUs with the same job have %.0f MHz."
		return Condition{
			State:         Degraded,
			Action:        InspectHardware,
			Message:       fmt.Sprintf(format, clock/1e6, peerClock/1e6),
			For:           e.duration(stragglerFor),
			LoadDependent: true,
		}
	})
}

// medianPeerClock returns the median SM clock, in Hz, of the peer GPUs that the examined GPU should keep up with.
// Those run the same job at full load, and have no higher power limit. It returns false if there are none.
func medianPeerClock(e *Exam) (float64, bool) {
	minUtilization := e.value(fullLoad)
	memoryTolerance := e.value(sameMemory)
	powerLimit := e.GPU.Readings.PowerLimitWatts.Or(0)
	clocks := make([]float64, 0, 16)
	for peer := range e.peerGPUs {
		clock, known := peer.Readings.ClockHertz.SM.Get()
		atFullLoad := peer.Readings.UtilizationRatio.Or(0) >= minUtilization
		hasMorePower := peer.Readings.PowerLimitWatts.Or(0) > powerLimit
		if known && atFullLoad && !hasMorePower && runSameJob(e.GPU, peer, memoryTolerance) {
			clocks = append(clocks, clock)
		}
	}
	if len(clocks) == 0 {
		return 0, false
	}
	slices.Sort(clocks)
	return clocks[len(clocks)/2], true
}

// runSameJob reports whether two GPUs seem to run one job. They do if they have the same process, or if they have
// processes of the same name and use nearly the same amount of memory. Slurm's word that the jobs differ overrules it.
func runSameJob(a, b *gpu.GPU, memoryTolerance float64) bool {
	if haveDifferentSlurmJobs(a, b) {
		return false
	}
	// A missing reading is NaN, which makes the comparison false.
	usedA := a.Readings.Memory.UsedBytes.Or(math.NaN())
	usedB := b.Readings.Memory.UsedBytes.Or(math.NaN())
	similarMemory := math.Abs(usedA-usedB) <= memoryTolerance*max(usedA, usedB)

	// Only the largest process counts, since an X server or a monitor is on every GPU.
	processA := largestProcess(&a.Readings)
	processB := largestProcess(&b.Readings)
	if processA == nil || processB == nil {
		// A GPU at full load has a process, so the processes are hidden. Memory is all that can be compared.
		return similarMemory
	}
	return processA.PID == processB.PID || (processA.Name == processB.Name && similarMemory)
}

// haveDifferentSlurmJobs reports whether Slurm says that two GPUs run different jobs.
// Different pods show no such thing, since one job is often many pods.
func haveDifferentSlurmJobs(a, b *gpu.GPU) bool {
	if len(a.Workloads) != 1 || len(b.Workloads) != 1 {
		return false
	}
	jobA := a.Workloads[0].SlurmJob
	jobB := b.Workloads[0].SlurmJob
	return jobA != "" && jobB != "" && jobA != jobB
}

// largestProcess returns the process that holds the most memory, or nil if none is listed.
func largestProcess(r *gpu.Readings) *gpu.Process {
	var largest *gpu.Process
	processes := r.Processes.Or(nil)
	for i := range processes {
		if largest == nil || processes[i].MemoryBytes.Or(0) > largest.MemoryBytes.Or(0) {
			largest = &processes[i]
		}
	}
	return largest
}
