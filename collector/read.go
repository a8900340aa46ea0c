package collector

import (
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/series"
)

func newReads() part {
	duration := series.NewGPUFamily("gpu_read_duration_seconds", "How long the read took, or has been stuck.")
	errors := series.NewGPUFamily("gpu_read_errors_total", "Reads that gave nothing (down), failed driver calls (call), and values dropped as impossible (implausible).", "type")
	down, call, implausible := series.Pairs("type", "down"), series.Pairs("type", "call"), series.Pairs("type", "implausible")
	return part{[]*series.Family{duration, errors}, func(w *series.Writer, g *gpu.GPU, labels series.Labels) {
		if g.Up() || g.ReadDuration > 0 {
			w.Add(duration, g.ReadDuration.Seconds(), labels)
		}
		w.Add(errors, float64(g.ReadErrors.Down), labels, down)
		w.Add(errors, float64(g.ReadErrors.Calls), labels, call)
		w.Add(errors, float64(g.ReadErrors.Implausible), labels, implausible)
	}}
}
