package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/slurm"
)

func (s *Server) slurmRefresh(r *http.Request) (any, *httpError) {
	return s.listGPUs(s.reevaluateWithJobs(r.Context()), withProcesses), nil
}

func (s *Server) slurmSummary(r *http.Request) (any, *httpError) {
	s.reevaluateWithJobs(r.Context())
	return s.Jobs.Summary(r.PathValue("job"), s.Monitor.Events()), nil
}

func (s *Server) slurmOutcome(r *http.Request) (any, *httpError) {
	var outcome api.SlurmOutcome
	if err := readJSON(r, &outcome); err != nil {
		return nil, err
	}
	previous := s.SlurmMetrics.lastRun.Swap(&hookRun{drainRefused: outcome.DrainRefused, time: time.Now()})
	alreadyLogged := previous != nil && previous.drainRefused
	if outcome.DrainRefused && !alreadyLogged {
		s.Log.Warn("this node should be drained, but the Slurm hook could not do it")
	}
	return outcome, nil
}

// reevaluateWithJobs returns an evaluation that knows of every job that the prolog has recorded.
func (s *Server) reevaluateWithJobs(ctx context.Context) *health.Report {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	s.Tracker.Refresh(ctx, slurm.SourceName)
	return s.reevaluate()
}
