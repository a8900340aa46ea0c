package httpapi

import (
	"errors"
	"net/http"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
)

func (s *Server) simFault(r *http.Request, id string) (any, *httpError) {
	var request api.FaultRequest
	if err := readJSON(r, &request); err != nil {
		return nil, err
	}
	return s.changeSimulation(func() error { return s.Sim.Fault(id, request.Kind) })
}

func (s *Server) simHeal(_ *http.Request, id string) (any, *httpError) {
	return s.changeSimulation(func() error { return s.Sim.Heal(id) })
}

func (s *Server) changeSimulation(change func() error) (any, *httpError) {
	if s.Sim == nil {
		return nil, errorf(http.StatusConflict, "these GPUs are not simulated; this needs gputld --source=sim")
	}
	err := change()
	switch {
	case errors.Is(err, gpu.ErrUnknownGPU):
		return nil, errorf(http.StatusNotFound, "%v", err)
	case err != nil:
		return nil, errorf(http.StatusBadRequest, "%v", err)
	}
	// A read that was already under way may have missed the change, so it must end before the one that counts.
	s.Sampler.Recent(0)
	return s.listGPUs(s.reevaluate(), withProcesses), nil
}
