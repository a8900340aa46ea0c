package httpapi

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/suggest"
	"github.com/gputl/gputl/registry"
)

func (s *Server) register(r *http.Request) (any, *refusal) {
	var request api.RegisterRequest
	if refused := readBody(r, &request); refused != nil {
		return nil, refused
	}
	if request.GPUID == "" {
		return nil, refuse(http.StatusBadRequest, "gpu_id is missing; it is an index, a UUID, a PCI address or a registered name")
	}
	entry, err := s.Registry.Register(s.idOf(string(request.GPUID)), registry.Change{Name: request.Name, Pool: request.Pool, Tags: request.Tags})
	if err != nil {
		return nil, registryRefusal(err)
	}
	answer, list := s.afterRegistry(entry)
	answer.Registration = &entry.Registration
	if entry.Pool != "" && list.Policy.Pool(entry.Pool) == nil {
		warning := fmt.Sprintf("no policy defines the pool %q, so the GPU is eligible for none", entry.Pool)
		answer.Warnings = append(answer.Warnings, warning+suggest.Hint(entry.Pool, list.Policy.PoolNames()))
		s.Log.Warn(warning, "uuid", entry.Device.UUID)
	}
	return answer, nil
}

func (s *Server) unregister(r *http.Request) (any, *refusal) {
	entry, err := s.Registry.Unregister(s.idOf(r.PathValue("id")))
	if err != nil {
		return nil, registryRefusal(err)
	}
	answer, list := s.afterRegistry(entry)
	if list.Find(answer.UUID) != nil && answer.Status == gpu.StatusMissing {
		answer.Warnings = append(answer.Warnings, "it is still missed, since it was seen here before; if it was removed on purpose, run gputl forget "+answer.UUID)
	}
	return answer, nil
}

// afterRegistry returns the GPU of a registration that has just changed, once verdicts and pools know of that.
func (s *Server) afterRegistry(entry gpu.Registered) (api.Registered, api.GPUList) {
	list := s.listOf(s.rejudge(), true)
	if g := list.Find(entry.Device.UUID); g != nil {
		return api.Registered{GPU: *g}, list
	}
	return api.Registered{GPU: api.Unlisted(entry.Device)}, list
}

func registryRefusal(err error) *refusal {
	status := http.StatusInsufficientStorage
	switch {
	case errors.Is(err, gpu.ErrUnknownGPU), errors.Is(err, registry.ErrNotRegistered):
		status = http.StatusNotFound
	case errors.Is(err, registry.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, registry.ErrNoUUID):
		status = http.StatusConflict
	}
	return refuse(status, "%v", err)
}
