package httpapi

import (
	"errors"
	"net/http"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
)

// afterChange answers with the GPUs as a change has left them.
func (s *Server) afterChange(report *health.Report, err error) (any, *refusal) {
	switch {
	case errors.Is(err, gpu.ErrUnknownGPU):
		return nil, refuse(http.StatusNotFound, "%v", err)
	case errors.Is(err, health.ErrNotMissing):
		return nil, refuse(http.StatusConflict, "%v", err)
	case err != nil:
		return nil, refuse(http.StatusInsufficientStorage, "%v", err)
	}
	return s.listOf(report, true), nil
}

func (s *Server) clear(r *http.Request) (any, *refusal) {
	return s.afterChange(s.Monitor.Clear(s.idOf(r.PathValue("id"))))
}

func (s *Server) forget(r *http.Request) (any, *refusal) {
	id := s.idOf(r.PathValue("id"))
	// For as long as it is registered it would be missed again.
	for _, g := range s.Monitor.Refresh().Snapshot.GPUs {
		if g.Status != gpu.StatusMissing || g.Registration == nil || !g.Is(id) {
			continue
		}
		if _, err := s.Registry.Unregister(g.UUID); err != nil {
			return nil, registryRefusal(err)
		}
		if id = g.UUID; s.rejudge().Snapshot.Find(id) == nil {
			return s.afterChange(s.Monitor.Report(), nil)
		}
	}
	return s.afterChange(s.Monitor.Forget(id))
}

// rejudge returns a judgement that is newer than the call.
func (s *Server) rejudge() *health.Report {
	s.Sampler.Recent(0)
	return s.Monitor.Refresh()
}
