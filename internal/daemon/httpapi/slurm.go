package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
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
	return s.Jobs.Summary(r.PathValue("job"), s.Monitor.Events()), nil
}

func (s *Server) slurmOutcome(r *http.Request) (any, *refusal) {
	var outcome api.SlurmOutcome
	if refused := readBody(r, &outcome); refused != nil {
		return nil, refused
	}
	if before := s.SlurmMetrics.last.Swap(&hookRun{outcome.DrainRefused, time.Now()}); outcome.DrainRefused && (before == nil || !before.refused) {
		s.Log.Warn("this node should be drained, but the Slurm hook could not do it")
	}
	return outcome, nil
}
