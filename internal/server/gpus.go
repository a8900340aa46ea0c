package server

import (
	"net/http"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
)

// A view is the read-only routes, as one listener shows them.
type view struct {
	*Server
	showProcesses bool
}

// health never reads the GPUs, so that a stuck driver cannot get the daemon restarted.
func (v view) health(*http.Request) (any, *refusal) {
	report := v.Monitor.Report()
	return api.Health{Status: "ok", State: report.Node.State, Action: report.Node.Action, Paused: report.Snapshot.Paused}, nil
}

func (v view) checks(*http.Request) (any, *refusal) { return api.ChecksOf(v.Monitor.Checks()), nil }

func (v view) list(*http.Request) (any, *refusal) {
	list := api.ListOf(v.Monitor.Refresh(), v.showProcesses)
	if err := v.Monitor.StoreError(); err != nil {
		list.StoreError = err.Error()
	}
	return list, nil
}

func (v view) one(r *http.Request) (any, *refusal) {
	report := v.Monitor.Refresh()
	found, refused := find(report.Snapshot, r.PathValue("id"))
	if refused != nil {
		return nil, refused
	}
	return api.GPUOf(report, found, v.showProcesses), nil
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
