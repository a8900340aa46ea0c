//go:build linux && cgo

package nvidia

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// noInstance is the instance id of what belongs to no MIG instance.
const noInstance = math.MaxUint32

// utilizationWindow is how old a process's sample may be. The driver takes one
// about each second, and none of a process that is idle.
const utilizationWindow = 3 * time.Second

const computeList = "nvmlDeviceGetComputeRunningProcesses"

// A listFunc reads one of a device's lists of processes.
type listFunc = func() ([]nvml.ProcessInfo, nvml.Return)

type processList struct {
	*step
	entries []nvml.ProcessInfo
}

type processPlan struct {
	compute processList
	others  [2]processList // Graphics and MPS.
	// unexplained is the memory in use that no compute process holds.
	unexplained float64
	utilization *step
	samples     []nvml.ProcessUtilizationSample
	names       map[int]string // By PID, for the processes of the last read.
}

func (d *device) planProcesses() {
	h := d.handle
	p := &processPlan{}
	d.processes = p
	plan := func(list *processList, every time.Duration, symbol string, usual listFunc) {
		list.step = listStep(every, symbol, d.driver.processLister(symbol, h, usual), &list.entries)
	}
	plan(&p.compute, everyRead, computeList, h.GetComputeRunningProcesses)
	plan(&p.others[0], everyMinute, "nvmlDeviceGetGraphicsRunningProcesses", h.GetGraphicsRunningProcesses)
	plan(&p.others[1], everyMinute, "nvmlDeviceGetMPSComputeRunningProcesses", h.GetMPSComputeRunningProcesses)
	p.utilization = listStep(everyRead, "nvmlDeviceGetProcessUtilization", d.utilizationSamples, &p.samples)
}

func (d *device) utilizationSamples() ([]nvml.ProcessUtilizationSample, nvml.Return) {
	since := d.now.Add(-utilizationWindow)
	samples, ret := d.handle.GetProcessUtilization(uint64(since.UnixMicro()))
	if ret == nvml.ERROR_NOT_FOUND { // All processes are idle.
		return nil, nvml.SUCCESS
	}
	return samples, ret
}

// listStep is store for a call whose wrapper may panic, which must not leave the old list standing.
func listStep[T any](every time.Duration, symbol string, f func() ([]T, nvml.Return), into *[]T) *step {
	return store(every, symbol, func() ([]T, nvml.Return) {
		*into = nil
		return f()
	}, into)
}

func (d *device) readProcesses() {
	p := d.processes
	d.readings.Processes = gpu.Optional[[]gpu.Process]{}
	entries, ok := d.listProcesses()
	if !ok {
		return
	}
	processes := make([]gpu.Process, 0, len(entries))
	names := make(map[int]string, len(entries))
	for _, e := range entries {
		process := gpu.Process{PID: int(e.Pid)}
		if e.GpuInstanceId != noInstance && d.readings.MIGEnabled.Or(false) {
			process.GPUInstance = gpu.Some(int(e.GpuInstanceId))
		}
		if e.UsedGpuMemory != math.MaxUint64 {
			process.MemoryBytes = gpu.Some(float64(e.UsedGpuMemory))
		}
		name, known := p.names[process.PID]
		if !known {
			// Unlike cmdline, comm cannot block on a process that is stuck in the driver.
			name = attribute(filepath.Join(d.driver.procfs, strconv.Itoa(process.PID)), "comm")
		}
		process.Name = name
		names[process.PID] = name
		processes = append(processes, process)
	}
	p.names = names

	// A process that both computes and draws is in two lists, with the same memory in each.
	order := func(a, b gpu.Process) int {
		return cmp.Or(cmp.Compare(a.PID, b.PID), cmp.Compare(a.GPUInstance.Or(-1), b.GPUInstance.Or(-1)))
	}
	slices.SortStableFunc(processes, order)
	processes = slices.CompactFunc(processes, func(a, b gpu.Process) bool { return order(a, b) == 0 })
	wanted := d.driver.processUtilization
	if wanted != nil && len(processes) > 0 && wanted(d.id.UUID) {
		d.addUtilization(processes)
	}
	d.readings.Processes = gpu.Some(processes)
}

// listProcesses joins the driver's three lists. It fails rather than give a part of them.
func (d *device) listProcesses() (entries []nvml.ProcessInfo, ok bool) {
	p := d.processes
	ret := d.do(p.compute.step)
	if refused(ret) && len(d.mig.devices) > 0 {
		return d.listMIGProcesses()
	}
	if ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_SUPPORTED && ret != nvml.ERROR_FUNCTION_NOT_FOUND {
		return nil, false
	}
	entries = slices.Clip(p.compute.entries)
	ok = ret == nvml.SUCCESS

	// The graphics and MPS lists are nearly always empty, so they are seldom read. A new process in them shows as a
	// change in the memory that no compute process holds.
	unexplained := d.readings.Memory.UsedBytes.Or(math.NaN())
	for _, e := range entries {
		unexplained -= float64(e.UsedGpuMemory)
	}
	changed := unexplained != p.unexplained
	p.unexplained = unexplained
	for i := range p.others {
		list := &p.others[i]
		if changed || len(list.entries) > 0 {
			list.makeDue()
		}
		ret := d.do(list.step)
		if ret != nvml.SUCCESS && !refused(ret) {
			list.next = d.now
			return nil, false
		}
		entries = append(entries, list.entries...)
		ok = ok || ret == nvml.SUCCESS
	}
	return entries, ok
}

// listMIGProcesses asks each MIG device. Unlike asking the whole GPU, that needs no privilege.
func (d *device) listMIGProcesses() (entries []nvml.ProcessInfo, ok bool) {
	for _, m := range d.mig.devices {
		lister := d.driver.processLister(computeList, m.handle, m.handle.GetComputeRunningProcesses)
		list, ret := get(d, computeList, lister)
		if ret != nvml.SUCCESS {
			return nil, false
		}
		for _, e := range list {
			e.GpuInstanceId = uint32(m.gpuInstance)
			entries = append(entries, e)
		}
	}
	return entries, !d.mig.partial
}

func (d *device) addUtilization(processes []gpu.Process) {
	if d.do(d.processes.utilization) != nvml.SUCCESS {
		return
	}
	samples := d.processes.samples
	newest := make(map[int]nvml.ProcessUtilizationSample, len(samples))
	for _, s := range samples {
		if s.TimeStamp >= newest[int(s.Pid)].TimeStamp {
			newest[int(s.Pid)] = s
		}
	}
	for i := range processes {
		processes[i].UtilizationRatio = number(newest[processes[i].PID].SmUtil, nvml.SUCCESS, percent)
	}
}

// inPIDNamespace reports whether this process is in a PID namespace other than
// the host's, whose number the kernel fixes. NVML then lists only the processes in it.
func inPIDNamespace(procfs string) bool {
	link, err := os.Readlink(filepath.Join(procfs, "self/ns/pid"))
	return err == nil && link != "pid:[4026531836]"
}
