package server

import (
	"net/http"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
)

type gpuRoutes struct {
	*Server
	showProcesses bool
}

func (g gpuRoutes) list(*http.Request) (any, *refusal) {
	snapshot := g.Sampler.Snapshot()
	list := api.GPUList{Driver: api.DriverOf(snapshot), GPUs: make([]api.GPU, len(snapshot.GPUs))}
	for i := range snapshot.GPUs {
		list.GPUs[i] = api.GPUOf(&snapshot.GPUs[i], g.showProcesses)
	}
	return list, nil
}

func (g gpuRoutes) one(r *http.Request) (any, *refusal) {
	found, refused := find(g.Sampler.Snapshot(), r.PathValue("id"))
	if refused != nil {
		return nil, refused
	}
	return api.GPUOf(found, g.showProcesses), nil
}

func find(snapshot *gpu.Snapshot, id string) (*gpu.GPU, *refusal) {
	if g := snapshot.Find(id); g != nil {
		return g, nil
	}
	if snapshot.DriverError != nil {
		return nil, refuse(http.StatusNotFound, "no GPU %.80q is known, and the driver cannot be used: %v", id, snapshot.DriverError)
	}
	return nil, refuse(http.StatusNotFound, "no GPU %.80q; an id is an index, a UUID or a PCI address", id)
}
