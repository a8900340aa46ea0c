package server

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/series"
	"github.com/gputl/gputl/internal/slurm"
)

// withJobs returns a judgement that knows of all that the prolog has recorded.
func (s *Server) withJobs(ctx context.Context) *health.Report {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	s.Tracker.Refresh(ctx, slurm.SourceName)
	return s.rejudge()
}

func (s *Server) slurmRefresh(r *http.Request) (any, *refusal) {
	return s.listOf(s.withJobs(r.Context()), true), nil
}

func (s *Server) slurmSummary(r *http.Request) (any, *refusal) {
	s.withJobs(r.Context())
	return s.ledger.Summary(r.PathValue("job"), s.Monitor.Events()), nil
}

func (s *Server) slurmOutcome(r *http.Request) (any, *refusal) {
	var outcome api.SlurmOutcome
	if refused := readBody(r, &outcome); refused != nil {
		return nil, refused
	}
	if before := s.hooks.last.Swap(&hookRun{outcome.DrainRefused, time.Now()}); outcome.DrainRefused && (before == nil || !before.refused) {
		s.Log.Warn("this node should be drained, but the Slurm hook could not do it")
	}
	return outcome, nil
}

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
