//go:build linux && cgo

package nvidia

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

var (
	fabricStates = map[uint8]gpu.FabricState{
		nvml.GPU_FABRIC_STATE_NOT_STARTED: gpu.FabricNotStarted,
		nvml.GPU_FABRIC_STATE_IN_PROGRESS: gpu.FabricInProgress,
		nvml.GPU_FABRIC_STATE_COMPLETED:   gpu.FabricCompleted,
	}
	fabricSummaries = map[uint8]gpu.FabricHealth{
		nvml.GPU_FABRIC_HEALTH_SUMMARY_HEALTHY:          gpu.FabricHealthy,
		nvml.GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY:        gpu.FabricUnhealthy,
		nvml.GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY: gpu.FabricLimited,
	}
)

// planFabric asks for the newest version of the fabric's record that the driver knows.
func (d *device) planFabric() *step {
	h := d.handle
	version := func(symbol string, f func() (gpu.Fabric, nvml.Return)) *step {
		return store(recent, symbol, f, &d.r.Fabric)
	}
	return version("nvmlDeviceGetGpuFabricInfoV", func() (gpu.Fabric, nvml.Return) {
		info, ret := h.GetGpuFabricInfoV().V3()
		return fabricOf(info.State, info.Status, info.HealthSummary), ret
	}).or(version("nvmlDeviceGetGpuFabricInfoV", func() (gpu.Fabric, nvml.Return) {
		info, ret := h.GetGpuFabricInfoV().V2()
		return fabricOf(info.State, info.Status, 0), ret
	})).or(version("nvmlDeviceGetGpuFabricInfo", func() (gpu.Fabric, nvml.Return) {
		info, ret := h.GetGpuFabricInfo()
		return fabricOf(info.State, info.Status, 0), ret
	}))
}

func fabricOf(state uint8, status uint32, summary uint8) gpu.Fabric {
	f := gpu.Fabric{State: fabricStates[state], Health: fabricSummaries[summary]}
	// The status means something only once registration is complete.
	switch {
	case f.State == "", f.State == gpu.FabricCompleted && nvml.Return(status) == nvml.ERROR_NOT_SUPPORTED:
		return gpu.Fabric{}
	case f.State == gpu.FabricCompleted && nvml.Return(status) != nvml.SUCCESS:
		f.State = gpu.FabricFailed
	}
	return f
}
