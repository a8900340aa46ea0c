package health

import (
	"slices"

	"github.com/gputl/gputl/collector/gpu"
)

func (j *evaluator) registrationOf(uuid string) *gpu.Registration {
	for i := range j.registrations {
		if r := &j.registrations[i]; r.Device.UUID == uuid {
			return &r.Registration
		}
	}
	return nil
}

// expectRegistered gives each registered GPU a record, so that it is missed if
// it is not there. Whether it was replaced is for the registry to say.
func (j *evaluator) expectRegistered(s *gpu.Snapshot) {
	j.drop(func(r *record) bool { return r.Hearsay && j.registrationOf(r.Device.UUID) == nil })
	for _, registered := range j.registrations {
		r := j.byUUID(registered.Device.UUID)
		if r == nil {
			r = &record{Device: registered.Device, Hearsay: true}
			j.GPUs, j.changed = append(j.GPUs, r), true
		}
		taken := slices.ContainsFunc(s.GPUs, func(g gpu.GPU) bool {
			return g.Present() && g.PCIBusID == r.Device.PCIBusID && g.UUID != r.Device.UUID
		})
		if own := s.Find(r.Device.UUID); taken && (own == nil || !own.Present()) {
			r.Device.PCIBusID = "" // The bus was numbered anew without it.
		}
	}
}

// annotate returns the snapshot with each GPU's registration and workloads.
func (j *evaluator) annotate(s *gpu.Snapshot) *gpu.Snapshot {
	if len(j.registrations) == 0 && j.workloads == nil {
		return s
	}
	var held map[string][]gpu.Workload
	if j.workloads != nil {
		held = j.workloads(s)
	}
	out := *s
	out.GPUs = slices.Clone(s.GPUs)
	for i := range out.GPUs {
		g := &out.GPUs[i]
		g.Registration, g.Workloads = j.registrationOf(g.UUID), held[g.UUID]
	}
	return &out
}
