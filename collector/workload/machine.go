package workload

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/product"
)

// maxWorkloads bounds the series that the users of one GPU or slice can cause.
const maxWorkloads = 128

// A machine is one snapshot while its workloads are worked out.
type machine struct {
	snapshot *gpu.Snapshot
	// slices is by the GPU's UUID. byUUID has those of GPUs and of MIG devices, as they are and in lower case.
	slices map[string][]gpu.MIGInstance
	byUUID map[string]place

	answers []*Allocations
	tenants map[place][]*tenant
	// holders has all that is known of each holder with a claim, by its identity.
	holders map[gpu.Holder]*holder
}

type holder struct {
	gpu.Holder
	// astray is true if one of its devices could not be found, so that wherever it runs may be that.
	astray bool
	// claims is true if a source says what it was given.
	claims bool
}

// A tenant is a holder at one place.
type tenant struct {
	*holder
	// given is true if a source says that it has the place, and allocated also if that is inferred.
	given, allocated bool
	processes        []*gpu.Process
}

// identity leaves out what one source may know of a job, and another not.
func identity(h gpu.Holder) gpu.Holder {
	if h.Kind == gpu.WorkloadSlurm {
		return gpu.Holder{Kind: h.Kind, SlurmJob: h.SlurmJob}
	}
	return h
}

func newMachine(s *gpu.Snapshot, slicesBefore map[string][]gpu.MIGInstance) *machine {
	m := &machine{
		snapshot: s, slices: map[string][]gpu.MIGInstance{}, byUUID: map[string]place{},
		tenants: map[place][]*tenant{}, holders: map[gpu.Holder]*holder{},
	}
	name := func(uuid string, p place) {
		if uuid != "" {
			m.byUUID[uuid], m.byUUID[strings.ToLower(uuid)] = p, p
		}
	}
	for i := range s.GPUs {
		g := &s.GPUs[i]
		if m.slices[g.UUID] = g.Readings.MIGInstances; !g.Up() {
			m.slices[g.UUID] = slicesBefore[g.UUID]
		}
		name(g.UUID, place{gpu: g})
		for _, slice := range m.slices[g.UUID] {
			for _, d := range slice.Devices {
				name(d.UUID, place{g, gpu.Some(slice.ID)})
			}
		}
	}
	return m
}

// holderFor returns the one record of a holder, and adds what h knows of it.
func (m *machine) holderFor(h gpu.Holder) *holder {
	// Two names that differ only in bytes that are no text would be one series.
	for _, field := range [...]*string{&h.Namespace, &h.Pod, &h.Container, &h.SlurmJob, &h.User, &h.Account, &h.Partition} {
		*field = strings.ToValidUTF8(*field, "\uFFFD")
	}
	known := m.holders[identity(h)]
	if known == nil {
		known = &holder{Holder: h}
		m.holders[identity(h)] = known
	}
	known.User, known.Account, known.Partition = cmp.Or(known.User, h.User), cmp.Or(known.Account, h.Account), cmp.Or(known.Partition, h.Partition)
	return known
}

// tenantAt returns nil if the place is full.
func (m *machine) tenantAt(p place, h *holder) *tenant {
	for _, t := range m.tenants[p] {
		if t.holder == h {
			return t
		}
	}
	if len(m.tenants[p]) >= maxWorkloads {
		return nil
	}
	t := &tenant{holder: h}
	m.tenants[p] = append(m.tenants[p], t)
	return t
}

// allocate enters a source's answer, which may be nil, and returns how many of its devices cannot be found.
func (m *machine) allocate(answer *Allocations) (unresolved int) {
	if answer == nil {
		return 0
	}
	m.answers = append(m.answers, answer)
	for _, claim := range answer.Claims {
		h := m.holderFor(claim.Holder)
		h.claims = true
		for _, id := range claim.Devices {
			if p, ok := m.resolve(id); !ok {
				unresolved, h.astray = unresolved+1, true
			} else if t := m.tenantAt(p, h); t != nil {
				t.given, t.allocated = true, true
			}
		}
	}
	return unresolved
}

// holderOf says whose a process at a place is.
func (m *machine) holderOf(o *owner, p place) *holder {
	if h := m.vouchedFor(o.professed, p); h != nil {
		return h
	}
	for _, answer := range m.answers {
		if h, ok := answer.Aliases[o.alias]; ok && o.alias != "" {
			return m.holderFor(h)
		}
	}
	if o.Kind == gpu.WorkloadSlurm && o.alias == "" {
		return m.holderFor(o.Holder)
	}
	// A cgroup may name no pod or job. Then it is the one that was given the place, if only one can be meant.
	if candidates := m.candidates(o, p); len(candidates) == 1 {
		return candidates[0]
	}
	return m.holderFor(o.Holder)
}

// vouchedFor returns a job, by its id or SLUID, if a source says that it was given a place.
func (m *machine) vouchedFor(job string, p place) *holder {
	if job == "" {
		return nil
	}
	for _, answer := range m.answers {
		job = cmp.Or(answer.Aliases[job].SlurmJob, job)
	}
	for _, t := range m.tenants[p] {
		if t.given && t.SlurmJob == job {
			return t.holder
		}
	}
	return nil
}

// takesAsOwn reports whether a job's process shows that it was given a place: no source says otherwise.
func (m *machine) takesAsOwn(h *holder, p place) bool {
	return h.Kind == gpu.WorkloadSlurm && !h.claims &&
		!slices.ContainsFunc(m.tenants[p], func(t *tenant) bool { return t.given && t.Kind == gpu.WorkloadSlurm })
}

// candidates are those who were given a place, and whose a process there could be.
func (m *machine) candidates(o *owner, p place) (found []*holder) {
	for _, t := range m.tenants[p] {
		pod := t.Kind == gpu.WorkloadPod && o.inPod && !m.namesPods()
		job := t.Kind == gpu.WorkloadSlurm && !o.inPod && (t.User == "" && !o.inSession || t.User == o.User)
		if t.allocated && (pod || job) {
			found = append(found, t.holder)
		}
	}
	return found
}

func (m *machine) namesPods() bool {
	for _, answer := range m.answers {
		for _, h := range answer.Aliases {
			if h.Kind == gpu.WorkloadPod {
				return true
			}
		}
	}
	return false
}

// workloads adds the processes to what was allocated.
func (m *machine) workloads(owners map[int]*owner) map[string][]gpu.Workload {
	// A place is vague if a process on it may be that of a tenant, without being known to be.
	vague := map[place]bool{}
	for i := range m.snapshot.GPUs {
		g := &m.snapshot.GPUs[i]
		processes := g.Readings.Processes.Or(nil)
		for k := range processes {
			process := &processes[k]
			p, o := place{g, process.GPUInstance}, owners[process.PID]
			if o == nil {
				vague[p] = true
				continue
			}
			if o.Kind == gpu.WorkloadUser && product.IsDisplayServer(process.Name) && process.MemoryBytes.Or(0) < 1<<30 {
				continue
			}
			h := m.holderOf(o, p)
			if t := m.tenantAt(p, h); t != nil {
				t.processes = append(t.processes, process)
				t.allocated = t.allocated || h.astray || m.takesAsOwn(h, p)
			}
			vague[p] = vague[p] || h.Kind != gpu.WorkloadSlurm && h.Kind != gpu.WorkloadPod && len(m.candidates(o, p)) > 0
		}
	}

	all := make(map[string][]gpu.Workload, len(m.snapshot.GPUs))
	for p, tenants := range m.tenants {
		for _, t := range tenants {
			all[p.gpu.UUID] = append(all[p.gpu.UUID], t.measure(p, tenants, vague[p] || m.snapshot.Driver.HidesProcesses))
		}
	}
	for _, workloads := range all {
		slices.SortStableFunc(workloads, func(a, b gpu.Workload) int { return a.GPUInstance.Or(-1) - b.GPUInstance.Or(-1) })
	}
	return all
}
