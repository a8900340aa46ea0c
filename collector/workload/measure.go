package workload

import "github.com/gputl/gputl/collector/gpu"

// readings returns the memory in use on a device, and how busy the device is. Before Hopper, a MIG instance does not
// report how busy it is.
func (d device) readings() (memoryBytes, utilization gpu.Value) {
	readings := &d.gpu.Readings
	if !d.instance.Present() {
		return readings.Memory.UsedBytes, readings.UtilizationRatio
	}
	for i := range readings.MIGInstances {
		instance := &readings.MIGInstances[i]
		if gpu.Some(instance.ID) == d.instance {
			return instance.Memory.UsedBytes, instance.Activity.GraphicsRatio
		}
	}
	return gpu.Value{}, gpu.Value{}
}

// listsProcesses reports whether the snapshot says which processes are on a device. It does not for a whole GPU that is
// split into MIG instances, since the processes are listed on those.
func (d device) listsProcesses() bool {
	readings := &d.gpu.Readings
	isSplit := !d.instance.Present() && len(readings.MIGInstances) > 0
	return readings.Processes.Present() && !isSplit
}

// measure works out a tenant's share of a device. The tenants are all those of the device, with t among them.
// If mayMissProcesses is true, t may have more processes than are known to be its own.
func (t *tenant) measure(d device, tenants []*tenant, mayMissProcesses bool) gpu.Workload {
	workload := gpu.Workload{Holder: t.Holder, GPUInstance: d.instance, Allocated: t.allocated}
	for _, process := range t.processes {
		workload.PIDs = append(workload.PIDs, process.PID)
	}

	deviceMemory, deviceUtilization := d.readings()
	hasDeviceAlone := len(tenants) == 1 && t.allocated
	switch {
	case len(t.processes) == 0 && !mayMissProcesses:
		workload.MemoryBytes = gpu.Some(0.0)
		workload.UtilizationRatio = gpu.Some(0.0)
	case hasDeviceAlone && mayMissProcesses:
		workload.MemoryBytes = deviceMemory
		workload.UtilizationRatio = deviceUtilization
	case len(t.processes) > 0:
		workload.MemoryBytes = t.sum(processMemory)
		if hasDeviceAlone && !workload.MemoryBytes.Present() {
			workload.MemoryBytes = deviceMemory
		}
		workload.UtilizationRatio = deviceUtilization
		if mayMissProcesses || countWithProcesses(tenants) > 1 {
			workload.UtilizationRatio = t.sum(processUtilization)
		}
	}
	// Under MPS, processes run at the same time, so their sum can be over 1.
	if workload.UtilizationRatio.Or(0) > 1 {
		workload.UtilizationRatio = gpu.Some(1.0)
	}
	return workload
}

func countWithProcesses(tenants []*tenant) int {
	count := 0
	for _, t := range tenants {
		if len(t.processes) > 0 {
			count++
		}
	}
	return count
}

func processMemory(p *gpu.Process) gpu.Value { return p.MemoryBytes }

func processUtilization(p *gpu.Process) gpu.Value { return p.UtilizationRatio }

// sum adds up a reading of the tenant's processes. The sum is absent if any process lacks the reading.
func (t *tenant) sum(readingOf func(*gpu.Process) gpu.Value) gpu.Value {
	total := 0.0
	for _, process := range t.processes {
		value, ok := readingOf(process).Get()
		if !ok {
			return gpu.Value{}
		}
		total += value
	}
	return gpu.Some(total)
}
