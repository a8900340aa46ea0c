// Package jobs adds up what each Slurm job does with its GPUs. It keeps the totals in memory only.
package jobs

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
)

const (
	// maxGap is the longest time for which one reading of utilisation may stand.
	maxGap = time.Minute
	// keepFor is how long an ended job is kept. It lets an epilog find a job that only its processes showed.
	keepFor  = 5 * time.Minute
	maxEnded = 1024
)

// A Ledger holds the totals of running and recently ended jobs. It is safe for concurrent use.
type Ledger struct {
	mu           sync.Mutex
	lastSnapshot time.Time
	// running and ended are keyed by the job's id.
	running map[string]*job
	ended   map[string]*job
}

type job struct {
	firstSeen time.Time
	lastSeen  time.Time
	gpus      []*gpuUse
}

// A gpuUse is a job's use of one GPU or MIG instance, with the sums that the summary is derived from.
type gpuUse struct {
	summary         api.JobGPU
	busySeconds     float64
	measuredSeconds float64
	// lastEnergyJoules is the GPU's energy counter at the last snapshot that had it.
	lastEnergyJoules gpu.Value
	everShared       bool
}

// Add adds a snapshot, which must have workloads, to the totals.
func (l *Ledger) Add(snapshot *gpu.Snapshot) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !snapshot.Time.After(l.lastSnapshot) {
		return
	}
	elapsed := min(snapshot.Time.Sub(l.lastSnapshot), maxGap)
	running := map[string]*job{}
	for i := range snapshot.GPUs {
		g := &snapshot.GPUs[i]
		for _, workload := range g.Workloads {
			if workload.Kind != gpu.WorkloadSlurm {
				continue
			}
			id := workload.SlurmJob
			j := cmp.Or(running[id], l.running[id])
			if j == nil {
				j = &job{firstSeen: snapshot.Time}
			}
			j.lastSeen = snapshot.Time
			j.add(g, workload, elapsed)
			running[id] = j
		}
	}

	if l.ended == nil || len(l.ended) > maxEnded {
		l.ended = map[string]*job{}
	}
	maps.Copy(l.ended, l.running)
	maps.DeleteFunc(l.ended, func(id string, j *job) bool {
		return running[id] != nil || snapshot.Time.Sub(j.lastSeen) > keepFor
	})
	l.lastSnapshot = snapshot.Time
	l.running = running
}

func (j *job) add(g *gpu.GPU, workload gpu.Workload, elapsed time.Duration) {
	for _, use := range j.gpus {
		if use.summary.UUID == g.UUID && use.summary.GPUInstance == workload.GPUInstance {
			use.add(g, workload, elapsed)
			return
		}
	}
	use := &gpuUse{summary: api.JobGPU{Index: g.Index, UUID: g.UUID, GPUInstance: workload.GPUInstance}}
	use.add(g, workload, 0)
	j.gpus = append(j.gpus, use)
}

func (u *gpuUse) add(g *gpu.GPU, workload gpu.Workload, elapsed time.Duration) {
	if ratio, ok := workload.UtilizationRatio.Get(); ok && elapsed > 0 {
		u.busySeconds += ratio * elapsed.Seconds()
		u.measuredSeconds += elapsed.Seconds()
		u.summary.UtilizationRatio = gpu.Some(u.busySeconds / u.measuredSeconds)
	}
	if bytes, ok := workload.MemoryBytes.Get(); ok {
		u.summary.PeakMemoryBytes = gpu.Some(max(bytes, u.summary.PeakMemoryBytes.Or(0)))
	}

	// Only the whole GPU is metered, so a job that has shared one has no figure for energy.
	if len(g.Workloads) > 1 || workload.GPUInstance.Present() {
		u.everShared = true
	}
	if u.everShared {
		u.summary.EnergyJoules = gpu.Value{}
		return
	}
	if counter, ok := g.Readings.EnergyJoules.Get(); ok {
		increase := max(0, counter-u.lastEnergyJoules.Or(counter))
		u.summary.EnergyJoules = gpu.Some(u.summary.EnergyJoules.Or(0) + increase)
		u.lastEnergyJoules = gpu.Some(counter)
	}
}

// Summary returns a job's totals, with those of the events that hit it. A job that was never seen has no GPUs.
func (l *Ledger) Summary(id string, events []health.Event) api.Job {
	l.mu.Lock()
	defer l.mu.Unlock()
	summary := api.Job{ID: id, GPUs: []api.JobGPU{}}
	j := cmp.Or(l.running[id], l.ended[id])
	if j == nil {
		return summary
	}
	summary.Since = j.firstSeen
	summary.Seconds = j.lastSeen.Sub(j.firstSeen).Seconds()

	var hits []health.Event
	for _, event := range events {
		heldByJob := slices.ContainsFunc(event.Workloads, func(h gpu.Holder) bool { return h.SlurmJob == id })
		if heldByJob && !event.Time.Before(j.firstSeen) {
			hits = append(hits, event)
		}
	}
	for _, use := range j.gpus {
		summary.GPUs = append(summary.GPUs, withEventCounts(use.summary, hits))
	}
	return summary
}

func withEventCounts(use api.JobGPU, events []health.Event) api.JobGPU {
	use.Xids = map[int]int{}
	use.SXids = map[int]int{}
	for _, event := range events {
		sameInstance := !event.GPUInstance.Present() || event.GPUInstance == use.GPUInstance
		switch {
		case event.Kind == gpu.EventSXid:
			use.SXids[event.Code]++
		case event.UUID == use.UUID && sameInstance:
			use.Xids[event.Code]++
		}
	}
	return use
}
