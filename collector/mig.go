package collector

import (
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
	"github.com/gputl/gputl/internal/base/series"
)

// newMIG exports slices in families of their own, so that no sum counts a GPU twice.
func newMIG() part {
	t := newTable(readings.MIG, "gpu_instance")
	info := series.NewGPUFamily("gpu_mig_info", "A slice of the GPU, and the driver's name for its size.", "gpu_instance", "profile")
	device := series.NewGPUFamily("gpu_mig_device_info", "A compute instance in a slice, with the UUID by which jobs are given it.", "gpu_instance", "compute_instance", "mig_uuid")
	return part{append([]*series.Family{info, device}, t.families...), func(w *series.Writer, g *gpu.GPU, labels series.Labels) {
		for i := range g.Readings.MIGInstances {
			m := &g.Readings.MIGInstances[i]
			slice := labels.With("gpu_instance", strconv.Itoa(m.ID))
			w.Add(info, 1, slice, series.Pairs("profile", m.Profile))
			for _, d := range m.Devices {
				w.Add(device, 1, slice, series.Pairs("compute_instance", strconv.Itoa(d.ComputeInstance), "mig_uuid", d.UUID))
			}
			t.collect(w, m, slice)
		}
	}}
}
