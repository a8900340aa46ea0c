package collector

import (
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
	"github.com/gputl/gputl/internal/base/series"
)

// newMIGCollector exports MIG instances in families of their own, so that no sum counts a GPU twice.
func newMIGCollector() gpuCollector {
	instanceInfo := series.NewGPUFamily("gpu_mig_info",
		"Always 1, for each MIG instance. The profile label is the driver's name for its size.",
		"gpu_instance", "profile")
	deviceInfo := series.NewGPUFamily("gpu_mig_device_info",
		"Always 1, for each compute instance in a MIG instance. Jobs are given it by the UUID in the mig_uuid label.",
		"gpu_instance", "compute_instance", "mig_uuid")
	table := newTable(readings.MIG, "gpu_instance")

	collect := func(w *series.Writer, g *gpu.GPU, gpuLabels series.Labels) {
		for i := range g.Readings.MIGInstances {
			instance := &g.Readings.MIGInstances[i]
			labels := gpuLabels.With("gpu_instance", strconv.Itoa(instance.ID))
			w.Add(instanceInfo, 1, labels, series.Pairs("profile", instance.Profile))
			for _, device := range instance.Devices {
				computeInstance := strconv.Itoa(device.ComputeInstance)
				w.Add(deviceInfo, 1, labels, series.Pairs("compute_instance", computeInstance, "mig_uuid", device.UUID))
			}
			table.collect(w, instance, labels)
		}
	}
	return gpuCollector{
		families: append([]*series.Family{instanceInfo, deviceInfo}, table.families...),
		collect:  collect,
	}
}
