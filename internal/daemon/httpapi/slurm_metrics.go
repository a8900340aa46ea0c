package httpapi

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/internal/base/series"
)

// SlurmMetrics exports what the Slurm hooks last reported. It has no series until a hook has run.
type SlurmMetrics struct {
	drainRefused *series.Family
	lastCheck    *series.Family
	lastRun      atomic.Pointer[hookRun]
}

type hookRun struct {
	drainRefused bool
	time         time.Time
}

// NewSlurmMetrics returns the collector.
func NewSlurmMetrics() *SlurmMetrics {
	return &SlurmMetrics{
		drainRefused: series.NewFamily("gpu_slurm_drain_refused",
			"1 if the node should be drained in Slurm but is not, "+
				"because the cap on drained nodes is reached or slurmctld could not be reached."),
		lastCheck: series.NewFamily("gpu_slurm_last_check_timestamp_seconds",
			"When a Slurm hook last checked whether the node should be drained, in Unix time."),
	}
}

// Describe implements prometheus.Collector.
func (m *SlurmMetrics) Describe(out chan<- *prometheus.Desc) {
	series.Describe(out, m.drainRefused, m.lastCheck)
}

// Collect implements prometheus.Collector.
func (m *SlurmMetrics) Collect(out chan<- prometheus.Metric) {
	run := m.lastRun.Load()
	if run == nil {
		return
	}
	w := series.NewWriter(out)
	w.AddFlag(m.drainRefused, run.drainRefused)
	w.Add(m.lastCheck, float64(run.time.UnixMilli())/1e3)
}
