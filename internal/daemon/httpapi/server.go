// Package httpapi is gputld's HTTP side: its routes and its listeners.
package httpapi

import (
	_ "embed"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/collector/workload"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/daemon/jobs"
	"github.com/gputl/gputl/internal/daemon/optimize"
	"github.com/gputl/gputl/internal/render/page"
	"github.com/gputl/gputl/policy"
	"github.com/gputl/gputl/registry"
)

// A Server serves the routes of one daemon.
type Server struct {
	Parts
	Options
	Hostname string
	Log      *slog.Logger
}

// Parts are the running parts of a daemon, which the routes read and change.
type Parts struct {
	Sampler   *gpu.Sampler
	Monitor   *health.Monitor
	Registry  *registry.Registry
	Tracker   *workload.Tracker
	Optimizer *optimize.Optimizer
	// Policy is nil if there is no policy folder.
	Policy *policy.Engine
	// Sim is nil unless the GPUs are simulated.
	Sim *sim.Source
	// Trends is what the page's charts show.
	Trends *page.Trends
	// Jobs is what each Slurm job has used.
	Jobs         *jobs.Ledger
	SlurmMetrics *SlurmMetrics
	// Collectors are exported beside the GPUs' readings. A collector's key is its name in collect[].
	Collectors map[string]prometheus.Collector
	// DCGM exports the metrics of dcgm-exporter. It is nil if they are off.
	DCGM prometheus.Collector
}

// Options say what the routes show, and who may change what.
type Options struct {
	// Token admits changes on the API port. If it is empty, that port admits none.
	Token string
	// TokenAdvice, if set, replaces the message for a client that lacks the token.
	TokenAdvice string
	// AllowApply lets requests change the GPUs' settings.
	AllowApply bool
	// Groups are the groups of package collector that are on.
	Groups []string
	// Runtime, if set, has the metrics of the process itself.
	Runtime prometheus.Gatherer
	// DCGMOnly leaves out all metrics but those of dcgm-exporter.
	DCGMOnly bool
	// PublicProcesses shows PIDs and process names on the metrics port too.
	PublicProcesses bool
}

// Access is how far a listener's clients are trusted.
type Access int

const (
	// Public is the metrics port, which other machines reach.
	Public Access = iota
	// Local is the API port, where a change needs the token.
	Local
	// Socket is the Unix socket, which only gputld's own user can open.
	Socket
)

// A route is one method on one path.
type route struct {
	method, path string
	handler      http.Handler
}

//go:embed openapi.yaml
var openAPI []byte

func (s *Server) routes(access Access) []route {
	v := view{s, access != Public || s.PublicProcesses}
	return []route{
		{http.MethodGet, "/metrics", s.metrics()},
		{http.MethodGet, "/health", answer(v.health)},
		{http.MethodGet, "/api/v1/gpus", answer(v.list)},
		{http.MethodGet, "/api/v1/gpus/{id}", answer(v.one)},
		{http.MethodGet, "/api/v1/healthchecks", answer(v.checks)},
		{http.MethodGet, "/api/v1/events", answer(v.events)},
		{http.MethodGet, "/api/v1/optimize", answer(v.plan)},
		{http.MethodGet, "/api/v1/proof", s.prove(access)},
		{http.MethodGet, "/api/v1/openapi.yaml", http.HandlerFunc(serveOpenAPI)},
		{http.MethodPost, "/api/v1/register", s.guard(access, s.register)},
		{http.MethodDelete, "/api/v1/unregister/{id}", s.guard(access, s.unregister)},
		{http.MethodPost, "/api/v1/optimize/apply", s.guard(access, s.apply)},
		{http.MethodPost, "/api/v1/optimize/revert", s.guard(access, s.revert)},
		{http.MethodPost, "/api/v1/clear/{id}", s.guard(access, s.clear)},
		{http.MethodPost, "/api/v1/forget/{id}", s.guard(access, s.forget)},
		{http.MethodPost, "/api/v1/pause", s.guard(access, s.pause)},
		{http.MethodPost, "/api/v1/resume", s.guard(access, s.resume)},
		{http.MethodPost, "/api/v1/slurm/refresh", s.admit(access, s.slurmRefresh)},
		{http.MethodPost, "/api/v1/slurm/summary/{job}", s.admit(access, s.slurmSummary)},
		{http.MethodPost, "/api/v1/slurm/outcome", s.admit(access, s.slurmOutcome)},
		{http.MethodPost, "/api/v1/sim/fault/{id}", s.guard(access, s.simFault)},
		{http.MethodPost, "/api/v1/sim/heal/{id}", s.guard(access, s.simHeal)},
		{http.MethodGet, "/{$}", http.HandlerFunc(v.page)},
	}
}

// Routes lists the routes, each as its method and path.
func Routes() (patterns []string) {
	for _, r := range new(Server).routes(Socket) {
		patterns = append(patterns, r.method+" "+strings.TrimSuffix(r.path, "{$}"))
	}
	return patterns
}

// Handler returns the routes for one listener.
func (s *Server) Handler(access Access) http.Handler {
	mux := http.NewServeMux()
	allowed := map[string][]string{}
	scrapes, reads := make(lane, maxAtWork), make(lane, maxAtWork)
	for _, r := range s.routes(access) {
		// A probe of /health must never wait its turn, and a change needs the token.
		if r.path == "/metrics" {
			r.handler = scrapes.around(r.handler)
		} else if r.method == http.MethodGet && r.path != "/health" {
			r.handler = reads.around(r.handler)
		}
		mux.Handle(r.method+" "+r.path, r.handler)
		allowed[r.path] = append(allowed[r.path], r.method)
	}
	// The mux's own refusals are not JSON.
	for path, methods := range allowed {
		allow := strings.Join(methods, ", ")
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", allow)
			api.WriteError(w, http.StatusMethodNotAllowed, "this route takes %s, not %s", allow, r.Method)
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		api.WriteError(w, http.StatusNotFound, "no such route; try /metrics or /api/v1/gpus")
	})
	return mux
}

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPI) // It fails only if the client has gone.
}

// A refusal is an answer that is not a success.
type refusal struct {
	status  int
	message string
}

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// An answer is a handler whose result is sent as JSON.
type answer func(*http.Request) (any, *refusal)

func (a answer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, refused := a(r)
	if refused != nil {
		api.WriteError(w, refused.status, "%s", refused.message)
		return
	}
	api.WriteJSON(w, http.StatusOK, body)
}
