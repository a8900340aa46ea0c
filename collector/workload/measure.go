package workload

import "github.com/gputl/gputl/collector/gpu"

// readings returns the memory in use at a place, and how busy it is. Before Hopper, a slice does not tell the latter.
func (p place) readings() (memory, utilization gpu.Value) {
	r := &p.gpu.Readings
	if !p.instance.Present() {
		return r.Memory.UsedBytes, r.UtilizationRatio
	}
	for i := range r.MIGInstances {
		if m := &r.MIGInstances[i]; gpu.Some(m.ID) == p.instance {
			return m.Memory.UsedBytes, m.Activity.GraphicsRatio
		}
	}
	return memory, utilization
}

// measure works out a tenant's share of a place. If that is vague, some of its processes may not be known as its own.
func (t *tenant) measure(p place, all []*tenant, vague bool) gpu.Workload {
	w := gpu.Workload{Holder: t.Holder, GPUInstance: p.instance, Allocated: t.allocated}
	for _, process := range t.processes {
		w.PIDs = append(w.PIDs, process.PID)
	}
	// The processes of a GPU in MIG mode are on its slices.
	r := &p.gpu.Readings
	vague = vague || !r.Processes.Present() || !p.instance.Present() && len(r.MIGInstances) > 0
	active := 0
	for _, other := range all {
		if len(other.processes) > 0 {
			active++
		}
	}

	memory, utilization := p.readings()
	switch alone := len(all) == 1 && t.allocated; {
	case len(t.processes) == 0 && !vague:
		w.MemoryBytes, w.UtilizationRatio = gpu.Some(0.0), gpu.Some(0.0)
	case alone && vague:
		w.MemoryBytes, w.UtilizationRatio = memory, utilization
	case len(t.processes) > 0:
		w.MemoryBytes = t.sum(func(p *gpu.Process) gpu.Value { return p.MemoryBytes })
		if alone && !w.MemoryBytes.Present() {
			w.MemoryBytes = memory
		}
		if w.UtilizationRatio = utilization; active > 1 || vague {
			w.UtilizationRatio = t.sum(func(p *gpu.Process) gpu.Value { return p.UtilizationRatio })
		}
	}
	if w.UtilizationRatio.Or(0) > 1 { // Under MPS, processes run at the same time.
		w.UtilizationRatio = gpu.Some(1.0)
	}
	return w
}

// sum is absent if any part is.
func (t *tenant) sum(of func(*gpu.Process) gpu.Value) gpu.Value {
	total := 0.0
	for _, p := range t.processes {
		v, ok := of(p).Get()
		if !ok {
			return gpu.Value{}
		}
		total += v
	}
	return gpu.Some(total)
}
