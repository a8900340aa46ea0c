package httpapi

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/internal/base/series"
)

// SlurmMetrics exports what the Slurm hooks last reported. It has no series until they have.
type SlurmMetrics struct {
	refused, ran *series.Family
	last         atomic.Pointer[hookRun]
}

type hookRun struct {
	refused bool
	at      time.Time
}

// NewSlurmMetrics returns the collector.
func NewSlurmMetrics() *SlurmMetrics {
	return &SlurmMetrics{
		refused: series.NewFamily("gpu_slurm_drain_refused", "Whether the node should be drained but is not, for the cap or because slurmctld could not be reached."),
		ran:     series.NewFamily("gpu_slurm_last_check_timestamp_seconds", "When a Slurm hook last reported that."),
	}
}

// Describe implements prometheus.Collector.
func (m *SlurmMetrics) Describe(out chan<- *prometheus.Desc) { series.Describe(out, m.refused, m.ran) }

// Collect implements prometheus.Collector.
func (m *SlurmMetrics) Collect(out chan<- prometheus.Metric) {
	if last, w := m.last.Load(), series.NewWriter(out); last != nil {
		w.AddFlag(m.refused, last.refused)
		w.Add(m.ran, float64(last.at.UnixMilli())/1e3)
	}
}
