//go:build linux && cgo

package nvidia

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/fabric"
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
	misconfigurations = map[uint32]string{
		nvml.GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_INCORRECT_SYSGUID:    "incorrect system GUID",
		nvml.GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_INCORRECT_CHASSIS_SN: "incorrect chassis serial number",
		nvml.GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NO_PARTITION:         "no partition",
		nvml.GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_INSUFFICIENT_NVLINKS: "insufficient NVLinks",
		nvml.GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_INCOMPATIBLE_GPU_FW:  "incompatible GPU firmware",
		nvml.GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_INVALID_LOCATION:     "invalid location",
		nvml.GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_GPU_STATE_INVALID:    "invalid GPU state",
	}
)

// planFabric asks for the newest version of the fabric's record that the driver knows.
func (d *device) planFabric() *step {
	h := d.handle
	version := func(symbol string, f func() (gpu.Fabric, nvml.Return)) *step {
		return store(every10s, symbol, f, &d.readings.Fabric)
	}
	return version("nvmlDeviceGetGpuFabricInfoV", func() (gpu.Fabric, nvml.Return) {
		info, ret := h.GetGpuFabricInfoV().V3()
		return d.fabricOf(info.State, info.Status, info.HealthMask, info.HealthSummary), ret
	}).or(version("nvmlDeviceGetGpuFabricInfoV", func() (gpu.Fabric, nvml.Return) {
		info, ret := h.GetGpuFabricInfoV().V2()
		return d.fabricOf(info.State, info.Status, info.HealthMask, 0), ret
	})).or(version("nvmlDeviceGetGpuFabricInfo", func() (gpu.Fabric, nvml.Return) {
		info, ret := h.GetGpuFabricInfo()
		return d.fabricOf(info.State, info.Status, 0, 0), ret
	}))
}

func (d *device) fabricOf(state uint8, status, mask uint32, summary uint8) gpu.Fabric {
	info := decodeHealthMask(mask)
	info.State = fabricStates[state]
	info.Summary = fabricSummaries[summary]
	info.VGPUHost = d.virtualization == nvml.GPU_VIRTUALIZATION_MODE_HOST_VGPU
	switch nvml.Return(status) {
	case nvml.SUCCESS:
		info.Status = fabric.Success
	case nvml.ERROR_NOT_SUPPORTED:
		info.Status = fabric.NotSupported
	case nvml.ERROR_INSUFFICIENT_RESOURCES:
		info.Status = fabric.Failure
		info.StatusText = "Insufficient Resources"
	default:
		info.Status = fabric.Failure
		info.StatusText = fmt.Sprint("NVML error ", status)
	}
	return info.Reading()
}

func decodeHealthMask(mask uint32) fabric.Info {
	// Each two-bit field is 0 if it is not supported.
	const isTrue, isFalse = 1, 2
	is := func(shift int, want uint32) gpu.Flag {
		field := (mask >> shift) & 0b11
		if field != isTrue && field != isFalse {
			return gpu.Flag{}
		}
		return gpu.Some(field == want)
	}
	info := fabric.Info{
		DegradedBandwidth:     is(nvml.GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW, isTrue),
		RouteRecovery:         is(nvml.GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY, isTrue),
		RouteUnhealthy:        is(nvml.GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY, isTrue),
		AccessTimeoutRecovery: is(nvml.GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY, isTrue),
		NoPartition:           is(nvml.GPU_FABRIC_HEALTH_MASK_SHIFT_PARTITION_ASSIGNED, isFalse),
	}

	configuration := mask >> nvml.GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION
	configuration &= nvml.GPU_FABRIC_HEALTH_MASK_WIDTH_INCORRECT_CONFIGURATION
	if configuration == nvml.GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE {
		info.Misconfigured = gpu.Some(false)
	}
	// An unknown code may be garbage. A driver that is new enough to mean it also gives a summary.
	info.Misconfiguration = misconfigurations[configuration]
	if info.Misconfiguration != "" {
		info.Misconfigured = gpu.Some(true)
	}
	return info
}
