package health

import (
	"slices"

	"github.com/gputl/gputl/collector/gpu"
)

func (ev *evaluator) registrationOf(uuid string) *gpu.Registration {
	for i := range ev.registrations {
		if registered := &ev.registrations[i]; registered.Device.UUID == uuid {
			return &registered.Registration
		}
	}
	return nil
}

// expectRegistered gives each registered GPU a record, so that it is missed if it is not there.
// It drops the records that stood only on a registration that has ended.
func (ev *evaluator) expectRegistered() {
	ev.drop(func(r *record) bool { return r.Hearsay && ev.registrationOf(r.Device.UUID) == nil })
	for _, registered := range ev.registrations {
		if ev.byUUID(registered.Device.UUID) == nil {
			ev.GPUs = append(ev.GPUs, &record{Device: registered.Device, Hearsay: true})
			ev.changed = true
		}
	}
}

// annotate returns the snapshot with each GPU's registration and workloads.
func (ev *evaluator) annotate(snapshot *gpu.Snapshot) *gpu.Snapshot {
	if len(ev.registrations) == 0 && ev.workloads == nil {
		return snapshot
	}
	var workloads map[string][]gpu.Workload
	if ev.workloads != nil {
		workloads = ev.workloads(snapshot)
	}
	annotated := *snapshot
	annotated.GPUs = slices.Clone(snapshot.GPUs)
	for i := range annotated.GPUs {
		g := &annotated.GPUs[i]
		g.Registration = ev.registrationOf(g.UUID)
		g.Workloads = workloads[g.UUID]
	}
	return &annotated
}
