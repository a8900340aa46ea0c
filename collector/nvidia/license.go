//go:build linux && cgo

package nvidia

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// planLicense reads the licence of a vGPU guest. With the vGPU driver, a GPU on bare metal or passed through also lists
// features that are not licensed, and needs none of them.
func (d *device) planLicense() *step {
	read := func() (gpu.Flag, nvml.Return) {
		features, ret := d.handle.GetGridLicensableFeatures()
		return licensed(&features), ret
	}
	isGuest := func() bool { return d.virtualization == nvml.GPU_VIRTUALIZATION_MODE_VGPU }
	// go-nvml would fall back on older versions of the call, whose records have other layouts.
	return store(everyMinute, "nvmlDeviceGetGridLicensableFeatures_v4", read, &d.readings.Licensed).onlyIf(isGuest)
}

// licensed is absent if no feature that takes a licence is in use.
func licensed(all *nvml.GridLicensableFeatures) gpu.Flag {
	if all.IsGridLicenseSupported == 0 {
		return gpu.Flag{}
	}
	count := min(int(all.LicensableFeaturesCount), len(all.GridLicensableFeatures))
	var result gpu.Flag
	for _, feature := range all.GridLicensableFeatures[:count] {
		if feature.FeatureState != 0 {
			return gpu.Some(true)
		}
		if feature.FeatureEnabled != 0 {
			result = gpu.Some(false)
		}
	}
	return result
}
