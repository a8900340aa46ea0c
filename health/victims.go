package health

import (
	"cmp"
	"slices"

	"github.com/gputl/gputl/collector/gpu"
)

// nameProcess fills in whom an event hit, if its source could not say and only one process was there.
func (j *evaluator) nameProcess(e *gpu.Event) {
	if e.Origin != gpu.OriginDriver || j.latest == nil {
		return
	}
	if g := j.latest.Find(cmp.Or(e.UUID, e.PCIBusID)); g != nil {
		there := slices.DeleteFunc(slices.Clone(g.Readings.Processes.Or(nil)), func(p gpu.Process) bool {
			return e.GPUInstance.Present() && p.GPUInstance != e.GPUInstance
		})
		if len(there) == 1 {
			e.PID, e.Process = gpu.Some(there[0].PID), there[0].Name
		}
	}
}

// maxHit bounds the size of an event.
const maxHit = 16

// maxHitOnNode allows for a job on each MIG slice of eight GPUs.
const maxHitOnNode = 64

// workloadsHit says whom an event hit. Who held the GPU at the time of an old line is not known.
func (j *evaluator) workloadsHit(e gpu.Event, state State) (hit []gpu.Holder) {
	switch {
	case j.workloads == nil || j.latest == nil || e.Place.Backlog:
		return nil
	case e.Kind == gpu.EventSXid && state == Unhealthy:
		return j.allWorkloads() // Every GPU has links to every switch.
	case e.Kind == gpu.EventSXid:
		return nil
	}
	// They are asked for anew, since a job may fail within seconds of its start.
	there := j.workloads(j.latest)[e.UUID]
	pid, named := e.PID.Get()
	for _, w := range there {
		if named && slices.Contains(w.PIDs, pid) {
			return []gpu.Holder{w.Holder}
		}
	}
	for _, w := range there {
		elsewhere := e.GPUInstance.Present() && w.GPUInstance.Present() && w.GPUInstance != e.GPUInstance
		// A process that was never seen can only be that of someone who was given the GPU.
		if !elsewhere && (w.Allocated || !named) && len(hit) < maxHit && !slices.Contains(hit, w.Holder) {
			hit = append(hit, w.Holder)
		}
	}
	return hit
}

func (j *evaluator) allWorkloads() (all []gpu.Holder) {
	held := j.workloads(j.latest)
	for i := range j.latest.GPUs {
		for _, w := range held[j.latest.GPUs[i].UUID] {
			if len(all) < maxHitOnNode && !slices.Contains(all, w.Holder) {
				all = append(all, w.Holder)
			}
		}
	}
	return all
}
