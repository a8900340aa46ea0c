package httpapi

import (
	"math"
	"net/http"
	"slices"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/daemon/decision"
	"github.com/gputl/gputl/internal/render/page"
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

// listOf returns all that is known of the GPUs of a report.
func (s *Server) listOf(report *health.Report, showProcesses bool) api.GPUList {
	list := api.ListOf(report, showProcesses)
	list.Hostname, list.StoreError, list.RegistryError = s.Hostname, textOf(s.Monitor.StoreError()), textOf(s.Registry.StoreError())
	if s.Policy != nil {
		decision.AddTo(&list, s.Policy.Decide(report))
		list.Policy.Error = textOf(s.Policy.LoadError())
		list.Policy.Failures = decision.Failures(s.Policy.Failures())
	}
	return list
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (v view) list(*http.Request) (any, *refusal) {
	return v.listOf(v.Monitor.Refresh(), v.showProcesses), nil
}

func (v view) one(r *http.Request) (any, *refusal) {
	report := v.Monitor.Refresh()
	found, refused := find(report.Snapshot, v.idOf(r.PathValue("id")))
	if refused != nil {
		return nil, refused
	}
	list := v.listOf(report, v.showProcesses)
	return list.Find(found.UUID), nil
}

func (v view) page(w http.ResponseWriter, _ *http.Request) {
	const eventsShown = 15
	list := v.listOf(v.Monitor.Refresh(), v.showProcesses)
	events := v.eventPage(eventsShown, math.MaxUint64, func(health.Event) bool { return true })
	if err := page.Serve(w, list, events.Events, v.Trends); err != nil {
		v.Log.Error("cannot render the status page", "err", err)
	}
}

func find(snapshot *gpu.Snapshot, id string) (*gpu.GPU, *refusal) {
	if g := snapshot.Find(id); g != nil {
		return g, nil
	}
	driverError := ""
	if snapshot.DriverError != nil {
		driverError = snapshot.DriverError.Message
	}
	return nil, refuse(http.StatusNotFound, "%v", api.UnknownGPU(id, driverError))
}

// idOf returns the UUID of the one GPU that is registered under a name. Any other id is returned as it is, so an
// index, a UUID or an address always wins over a name.
func (s *Server) idOf(id string) string {
	snapshot := s.Monitor.Report().Snapshot
	if id == "" || id == health.NodeID || snapshot.Find(id) != nil {
		return id
	}
	named := slices.DeleteFunc(slices.Clone(s.Registry.Registered(snapshot)), func(r gpu.Registered) bool { return r.Name != id })
	if len(named) != 1 {
		return id
	}
	return named[0].Device.UUID
}
