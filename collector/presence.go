package collector

import (
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/series"
)

type driver struct{ up, info, err, paused *series.Family }

func newDriver() driver {
	return driver{
		up:     series.NewFamily("gpu_driver_up", "Whether the driver can be used. Absent during a pause."),
		info:   series.NewFamily("gpu_driver_info", "Where the readings come from, in the labels.", "source", "driver_version", "cuda_version"),
		err:    series.NewFamily("gpu_driver_error", "Why the driver cannot be used, in the label.", "reason"),
		paused: series.NewFamily("gpu_driver_paused", "Whether the driver has been let go of on purpose."),
	}
}

func (d driver) families() []*series.Family { return []*series.Family{d.up, d.info, d.err, d.paused} }

func (d driver) collect(w *series.Writer, s *gpu.Snapshot) {
	w.AddFlag(d.paused, s.Paused)
	if !s.Paused {
		w.AddFlag(d.up, s.DriverError == nil)
	}
	if s.DriverError != nil {
		w.Add(d.err, 1, series.Pairs("reason", string(s.DriverError.Reason)))
	}
	if s.Driver.Source != "" {
		w.Add(d.info, 1, series.Pairs("source", s.Driver.Source, "driver_version", s.Driver.Version, "cuda_version", s.Driver.CUDAVersion))
	}
}

func newPresence() part {
	up := series.NewGPUFamily("gpu_up", "Whether the GPU answered. Absent during a pause.")
	info := series.NewGPUFamily("gpu_info", "What the GPU is, in the labels.", "model", "architecture", "pci_bus_id", "minor", "serial", "vbios_version")
	why := series.NewGPUFamily("gpu_error", "Why the GPU did not answer, in the label.", "reason")
	return part{[]*series.Family{up, info, why}, func(w *series.Writer, g *gpu.GPU, labels series.Labels) {
		w.Add(info, 1, labels, series.Pairs("model", g.Model, "architecture", g.Architecture, "pci_bus_id", g.PCIBusID,
			"minor", g.Minor.String(), "serial", g.Serial, "vbios_version", g.VBIOSVersion))
		if g.Status == gpu.StatusPaused {
			return
		}
		w.AddFlag(up, g.Up(), labels)
		if !g.Up() {
			w.Add(why, 1, labels, series.Pairs("reason", string(g.Status)))
		}
	}}
}
