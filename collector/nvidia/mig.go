//go:build linux && cgo

package nvidia

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// maxMIGDevices bounds a count that comes from the driver.
const maxMIGDevices = 64

type migPlan struct {
	places  int
	counter *step
	// devices are those of the read under way. Handles go stale and are reused, so none outlives it.
	devices []migDevice
	// partial is true if a device could not be read.
	partial bool
	// facts are kept by UUID, which is fixed for a device's life.
	facts map[string]migFacts
}

// A migDevice is a compute instance: NVML has no handle on a whole slice that works without privilege.
type migDevice struct {
	handle nvml.Device
	uuid   string
	migFacts
}

type migFacts struct {
	gpuInstance, computeInstance int
	profile                      string
	multiprocessors              gpu.Value
}

func (d *device) planMIG() {
	modes := map[int]gpu.Flag{nvml.DEVICE_MIG_DISABLE: gpu.Some(false), nvml.DEVICE_MIG_ENABLE: gpu.Some(true)}
	d.migMode = named(seldom, "nvmlDeviceGetMigMode", first(d.handle.GetMigMode), modes, &d.r.MIGEnabled)
	d.mig = &migPlan{}
	d.mig.counter = store(once, "nvmlDeviceGetMaxMigDeviceCount", d.handle.GetMaxMigDeviceCount, &d.mig.places)
}

func (d *device) readMIG() {
	p := d.mig
	d.r.MIGInstances, p.devices, p.partial = nil, nil, false
	if !d.r.MIGEnabled.Or(false) {
		return
	}
	d.do(p.counter)
	facts := map[string]migFacts{}
	for place := range min(p.places, maxMIGDevices) {
		h, ret := get(d, "nvmlDeviceGetMigDeviceHandleByIndex", with(d.handle.GetMigDeviceHandleByIndex, place))
		if ret != nvml.SUCCESS {
			p.partial = p.partial || ret != nvml.ERROR_NOT_FOUND && !refused(ret)
			continue
		}
		m := migDevice{handle: h}
		var known bool
		m.uuid, _ = get(d, "nvmlDeviceGetUUID", h.GetUUID)
		if m.migFacts, known = p.facts[m.uuid]; !known {
			if m.migFacts, known = d.migFacts(h); !known {
				p.partial = true
				continue
			}
		}
		if m.uuid != "" {
			facts[m.uuid] = m.migFacts
		}
		p.devices = append(p.devices, m)
		d.addMIGDevice(m)
	}
	p.facts = facts
	slices.SortFunc(d.r.MIGInstances, func(a, b gpu.MIGInstance) int { return cmp.Compare(a.ID, b.ID) })
}

// migProfile finds the slice's name in "NVIDIA H100 80GB HBM3 MIG 1c.3g.40gb", where "1c." is the compute instance's share.
var migProfile = regexp.MustCompile(`MIG (?:\d+c\.)?(\S+)$`)

func (d *device) migFacts(h nvml.Device) (f migFacts, ok bool) {
	var retGPU, retCompute nvml.Return
	f.gpuInstance, retGPU = get(d, "nvmlDeviceGetGpuInstanceId", h.GetGpuInstanceId)
	f.computeInstance, retCompute = get(d, "nvmlDeviceGetComputeInstanceId", h.GetComputeInstanceId)
	name, _ := get(d, "nvmlDeviceGetName", h.GetName)
	if match := migProfile.FindStringSubmatch(name); match != nil {
		f.profile = match[1]
	}
	attributes, ret := get(d, "nvmlDeviceGetAttributes", h.GetAttributes)
	f.multiprocessors = number(attributes.MultiprocessorCount, ret, plain)
	return f, retGPU == nvml.SUCCESS && retCompute == nvml.SUCCESS
}

func (d *device) addMIGDevice(m migDevice) {
	i := slices.IndexFunc(d.r.MIGInstances, func(s gpu.MIGInstance) bool { return s.ID == m.gpuInstance })
	if i < 0 {
		// Each compute instance would report the memory of the whole slice, so only the first is asked.
		slice := gpu.MIGInstance{ID: m.gpuInstance, Profile: m.profile}
		d.do(memory(m.handle, &slice.Memory))
		i, d.r.MIGInstances = len(d.r.MIGInstances), append(d.r.MIGInstances, slice)
	}
	slice := &d.r.MIGInstances[i]
	slice.Devices = append(slice.Devices, gpu.MIGDevice{ComputeInstance: m.computeInstance, UUID: m.uuid})
	if count, ok := m.multiprocessors.Get(); ok {
		slice.Multiprocessors = gpu.Some(slice.Multiprocessors.Or(0) + count)
	}
}

// verifyMIG drops each slice that was replaced during the read, since its readings may be partly its successor's.
func (d *device) verifyMIG() {
	for _, m := range d.mig.devices {
		if uuid, _ := get(d, "nvmlDeviceGetUUID", m.handle.GetUUID); uuid == m.uuid {
			continue
		}
		d.r.MIGInstances = slices.DeleteFunc(d.r.MIGInstances, func(s gpu.MIGInstance) bool { return s.ID == m.gpuInstance })
		delete(d.mig.facts, m.uuid)
		if monitor := d.monitors[monitorKey{m.gpuInstance, m.uuid}]; monitor != nil {
			monitor.sampled = time.Time{}
		}
	}
}
