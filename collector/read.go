package collector

import (
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/series"
)

// newReadCollector exports how reading each GPU has gone.
func newReadCollector() gpuCollector {
	duration := series.NewGPUFamily("gpu_read_duration_seconds",
		"How long the last read of the GPU took, or how long it has been stuck.")
	errors := series.NewGPUFamily("gpu_read_errors_total",
		"Errors in reading the GPU. The type is down for a read that gave nothing, call for a driver call that "+
			"failed, and implausible for a value that was dropped as impossible.",
		"type")
	down := series.Pairs("type", "down")
	call := series.Pairs("type", "call")
	implausible := series.Pairs("type", "implausible")

	collect := func(w *series.Writer, g *gpu.GPU, labels series.Labels) {
		if g.Up() || g.ReadDuration > 0 {
			w.Add(duration, g.ReadDuration.Seconds(), labels)
		}
		w.Add(errors, float64(g.ReadErrors.Down), labels, down)
		w.Add(errors, float64(g.ReadErrors.Calls), labels, call)
		w.Add(errors, float64(g.ReadErrors.Implausible), labels, implausible)
	}
	return gpuCollector{families: []*series.Family{duration, errors}, collect: collect}
}
