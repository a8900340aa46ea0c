package httpapi

import (
	"errors"
	"net/http"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
)

func (s *Server) simFault(r *http.Request) (any, *refusal) {
	var request api.FaultRequest
	if refused := readBody(r, &request); refused != nil {
		return nil, refused
	}
	return s.simulate(func() error { return s.Sim.Fault(s.idOf(r.PathValue("id")), request.Kind) })
}

func (s *Server) simHeal(r *http.Request) (any, *refusal) {
	return s.simulate(func() error { return s.Sim.Heal(s.idOf(r.PathValue("id"))) })
}

func (s *Server) simulate(change func() error) (any, *refusal) {
	if s.Sim == nil {
		return nil, refuse(http.StatusConflict, "these GPUs are not simulated; this needs gputld --source=sim")
	}
	switch err := change(); {
	case errors.Is(err, gpu.ErrUnknownGPU):
		return nil, refuse(http.StatusNotFound, "%v", err)
	case err != nil:
		return nil, refuse(http.StatusBadRequest, "%v", err)
	}
	s.Sampler.Recent(0) // A read that was under way may have missed the change.
	return s.afterChange(s.rejudge(), nil)
}
