package policy

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/internal/base/series"
)

type metrics struct{ eligible, advice, errors, loaded, loadedAt *series.Family }

func newMetrics() metrics {
	return metrics{
		eligible: series.NewGPUFamily("gpu_policy_eligible", "Whether the GPU is eligible for a pool.", "pool"),
		advice:   series.NewGPUFamily("gpu_policy_advice", "A rule that has advice for the GPU.", "rule"),
		errors:   series.NewFamily("gpu_policy_errors_total", "Calls of a pool, a site check or a piece of advice that have failed.", "rule"),
		loaded:   series.NewFamily("gpu_policy_last_reload_successful", "Whether the policy folder, as it was last read, is in force."),
		loadedAt: series.NewFamily("gpu_policy_last_reload_success_timestamp_seconds", "When the policy was last loaded from its folder."),
	}
}

// Describe implements prometheus.Collector.
func (e *Engine) Describe(out chan<- *prometheus.Desc) {
	m := &e.metrics
	series.Describe(out, m.eligible, m.advice, m.errors, m.loaded, m.loadedAt)
}

// Collect implements prometheus.Collector. It shows the last decision, and runs no policy.
func (e *Engine) Collect(out chan<- prometheus.Metric) {
	m, w, load := &e.metrics, series.NewWriter(out), e.load.Load()
	if w.AddFlag(m.loaded, load.err == nil); !load.succeeded.IsZero() {
		w.Add(m.loadedAt, float64(load.succeeded.UnixMilli())/1e3)
	}
	for _, f := range e.Failures() {
		w.Add(m.errors, float64(f.Count), series.Pairs("rule", f.Rule))
	}
	d := e.decided.Load()
	if d == nil {
		return
	}
	for i := range d.report.Snapshot.GPUs {
		g := &d.report.Snapshot.GPUs[i]
		labels, outcome := series.Of(&g.Device), d.GPUs[g.UUID]
		for _, a := range outcome.Pools {
			w.AddFlag(m.eligible, a.Eligible, labels, series.Pairs("pool", a.Pool))
		}
		for _, a := range outcome.Advice {
			w.Add(m.advice, 1, labels, series.Pairs("rule", a.Rule))
		}
	}
}
