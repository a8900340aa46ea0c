package httpapi

import (
	"net/http"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
)

func (v view) plan(r *http.Request) (any, *refusal) {
	steps, refused := v.planFor(v.idOf(r.URL.Query().Get("gpu")))
	return v.optimization(steps), refused
}

// planFor returns the plan for one GPU, or with "" for all.
func (s *Server) planFor(id string) ([]api.Step, *refusal) {
	report := s.Monitor.Refresh()
	gpus := report.Snapshot.GPUs
	if id != "" {
		g, refused := find(report.Snapshot, id)
		if refused != nil {
			return nil, refused
		}
		gpus = []gpu.GPU{*g}
	}
	if s.Policy == nil {
		return []api.Step{}, nil
	}
	return s.Optimizer.Plan(gpus, s.Policy.Decide(report)), nil
}

func (s *Server) optimization(steps []api.Step) api.Optimization {
	standing, history := s.Optimizer.Record()
	return api.Optimization{AllowApply: s.AllowApply, Steps: steps, Standing: standing, History: history}
}

// adjust answers a request to change settings.
func (s *Server) adjust(r *http.Request, change func(id string) ([]api.Step, *refusal)) (any, *refusal) {
	var request api.OptimizeRequest
	if refused := readBody(r, &request); refused != nil {
		return nil, refused
	}
	switch snapshot := s.Sampler.Snapshot(); {
	case !s.AllowApply:
		return nil, refuse(http.StatusForbidden, "gputld changes no setting unless it is started with --policy.allow-apply")
	case snapshot.Paused:
		return nil, refuse(http.StatusConflict, "gputld is paused; run gputl resume")
	case snapshot.DriverError != nil:
		return nil, refuse(http.StatusConflict, "the driver cannot be used: %v", snapshot.DriverError)
	}
	steps, refused := change(s.idOf(string(request.GPUID)))
	if s.Policy != nil {
		s.Policy.Decide(s.rejudge()) // So that advice that has been followed leaves the metrics.
	}
	return s.optimization(steps), refused
}

func (s *Server) apply(r *http.Request) (any, *refusal) {
	return s.adjust(r, func(id string) ([]api.Step, *refusal) {
		plan, refused := s.planFor(id)
		return s.Optimizer.Apply(plan), refused
	})
}

func (s *Server) revert(r *http.Request) (any, *refusal) {
	return s.adjust(r, func(id string) ([]api.Step, *refusal) {
		if id != "" {
			g, refused := find(s.Sampler.Snapshot(), id)
			if refused != nil {
				return nil, refused
			}
			id = g.UUID
		}
		steps, err := s.Optimizer.Revert(s.Monitor.Refresh().Snapshot, id)
		if err != nil {
			return nil, refuse(http.StatusInsufficientStorage, "the record of changes cannot be read: %v", err)
		}
		return steps, nil
	})
}
