package httpapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/daemon"
	"github.com/gputl/gputl/internal/daemon/httpapi"
	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/registry"
)

func newServer(t *testing.T) *httpapi.Server {
	frozen := time.Now()
	gpus := Must(sim.ParseGPUs("H100+busy,A100+mig+busy,T4"))
	source := Must(sim.NewSource(sim.WithGPUs(gpus...), sim.WithClock(func() time.Time { return frozen })))
	Check(source.Fault("2", "lost"))
	log := slog.New(slog.DiscardHandler)
	d := Must(daemon.Start(daemon.Config{
		Source:    source,
		Log:       log,
		Hostname:  "node1",
		PolicyDir: "../../../examples/policies",
	}))
	t.Cleanup(func() { Check(d.Close(context.Background())) })
	options := httpapi.Options{Groups: []string{"power", "thermal", "clocks", "errors", "xid"}}
	return &httpapi.Server{Parts: d.Parts, Options: options, Hostname: "node1", Log: log}
}

func call(h http.Handler, method, path string) (int, string) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, path, nil))
	return w.Code, w.Body.String()
}

func get[T any](t *testing.T, h http.Handler, path string) T {
	t.Helper()
	var into T
	status, body := call(h, http.MethodGet, path)
	Equal(t, path, status, http.StatusOK)
	Check(json.Unmarshal([]byte(body), &into))
	return into
}

func TestReadingsMatchTheMetrics(t *testing.T) {
	h := newServer(t).Handler(httpapi.Local)
	_, metrics := call(h, http.MethodGet, "/metrics")
	gpus := get[api.GPUList](t, h, "/api/v1/gpus").GPUs
	readings := gpus[0].Readings
	for selector, v := range map[string]gpu.Value{
		"gpu_power_watts":          readings.Get("power_watts"),
		"gpu_energy_joules_total":  readings.Get("energy_joules"),
		"gpu_clock_hertz clock=sm": readings.Get("clock_hertz", "sm"),
		"gpu_xid_events_total":     readings.Get("xid_events"),

		"gpu_ecc_location_errors_total location=dram type=corrected": readings.Get(
			"ecc_location_errors", "dram", "corrected"),
	} {
		Scrape(metrics).Want(t, selector+" gpu=0", v.Or(-1))
	}
	Equal(t, "MIG instances", len(gpus[1].MIGInstances), 7)

	for path, wants := range map[string][]string{
		"/api/v1/gpus/1": {`"utilization_ratio":null`, `"compute_mode":{"default":1}`, `"board_limit":null`},
		"/api/v1/gpus/2": {
			`"up":false`, `"status":"lost"`, `"model":"Tesla T4"`, `"temperature_celsius":null`, `"clock_hertz":null`,
		},
	} {
		_, body := call(h, http.MethodGet, path)
		Contains(t, path, body, wants...)
	}
}

func TestEveryKindOfID(t *testing.T) {
	h := newServer(t).Handler(httpapi.Public)
	want := get[api.GPU](t, h, "/api/v1/gpus/1")
	for _, id := range []string{want.UUID, want.PCIBusID, "0000" + strings.ToUpper(want.PCIBusID)} {
		Equal(t, id, get[api.GPU](t, h, "/api/v1/gpus/"+id).Index, gpu.Some(1))
	}
}

func TestErrorsAreJSON(t *testing.T) {
	h := newServer(t).Handler(httpapi.Local)
	for request, want := range map[string]int{
		"GET /api/v1/gpus/9":             404,
		"GET /api/v1/gpus/%3Cb%3E":       404,
		"GET /nothing":                   404,
		"GET /api/v1/events?limit=x":     400,
		"GET /api/v1/events?gpu=9":       404,
		"GET /api/v1/pause":              405,
		"POST /api/v1/gpus":              405,
		"GET /metrics?collect[]=powr":    400,
		"GET /metrics?collect[]=process": 400,
	} {
		method, path, _ := strings.Cut(request, " ")
		status, body := call(h, method, path)
		Equal(t, request, status, want)
		var response api.Error
		Equal(t, "error in decoding the response to "+request, json.Unmarshal([]byte(body), &response), nil)
		NotEqual(t, "message for "+request, response.Error, "")
	}
}

func TestCollectParameter(t *testing.T) {
	_, body := call(newServer(t).Handler(httpapi.Public), http.MethodGet, "/metrics?collect[]=power&collect[]=xid")
	Scrape(body).Want(t, "gpu_power_limit_watts", 700, 400)
	Scrape(body).Want(t, "gpu_up", 1, 1, 0)
	Scrape(body).Want(t, "gpu_temperature_celsius")
}

func TestProcessesArePublicOnlyByChoice(t *testing.T) {
	s := newServer(t)
	count := func(access httpapi.Access) int {
		return len(get[api.GPU](t, s.Handler(access), "/api/v1/gpus/0").Processes)
	}
	Equal(t, "on the API port", count(httpapi.Local), 1)
	Equal(t, "on the metrics port", count(httpapi.Public), 0)
	s.PublicProcesses = true
	Equal(t, "on the metrics port by choice", count(httpapi.Public), 1)
}

func TestEventsArePaged(t *testing.T) {
	s := newServer(t)
	for code := range 5 {
		Check(s.Sim.Fault(fmt.Sprint(code%2), fmt.Sprint("xid:", 39+code)))
	}
	Eventually(t, "the events are in", func() bool { return len(s.Monitor.Events()) == 5 })
	h := s.Handler(httpapi.Public)
	codesByPage := func(query string) [][]int {
		var pages [][]int
		path := "/api/v1/events?" + query
		for {
			page := get[api.EventPage](t, h, path)
			var codes []int
			for _, event := range page.Events {
				codes = append(codes, event.Code)
			}
			pages = append(pages, codes)
			if page.Next == 0 {
				return pages
			}
			path = fmt.Sprintf("/api/v1/events?%s&before=%d", query, page.Next)
		}
	}
	DeepEqual(t, "pages of all GPUs", codesByPage("limit=2"), [][]int{{43, 42}, {41, 40}, {39}})
	DeepEqual(t, "pages of one GPU", codesByPage("limit=3&gpu=0"), [][]int{{43, 41, 39}})
}

func TestBadBodiesChangeNothing(t *testing.T) {
	s := newServer(t)
	for body, want := range map[string]int{
		"{":                               400,
		`{"secs": 5}`:                     400,
		`{"seconds": -1}`:                 400,
		`{"seconds": 1e99}`:               400,
		`{} {}`:                           400,
		strings.Repeat(" ", 1<<20) + "{}": 413,
	} {
		status, _ := post(s.Handler(httpapi.Socket), "/api/v1/pause", body)
		Equal(t, fmt.Sprintf("%.20q", body), status, want)
	}
	Equal(t, "paused", s.Sampler.Snapshot().Paused, false)
}

func TestCollectParameterFiltersTheOtherCollectorsToo(t *testing.T) {
	s := newServer(t)
	s.Policy.Decide(s.Monitor.Refresh())
	h := s.Handler(httpapi.Public)
	for query, want := range map[string]string{
		"collect[]=power":                     "[]",
		"collect[]=health&collect[]=workload": "[gpu_health_state gpu_workload_]",
		"collect[]=policy":                    "[gpu_policy_]",
		"":                                    "[gpu_health_state gpu_policy_ gpu_workload_]",
	} {
		_, body := call(h, http.MethodGet, "/metrics?"+query)
		var found []string
		for _, prefix := range []string{"gpu_health_state", "gpu_policy_", "gpu_workload_"} {
			if strings.Contains(body, "\n"+prefix) {
				found = append(found, prefix)
			}
		}
		Equal(t, query, fmt.Sprint(found), want)
	}
}

func TestRegisteredNameIsAnID(t *testing.T) {
	s := newServer(t)
	h := s.Handler(httpapi.Socket)
	for id, name := range map[string]string{"0": "twin", "1": "trainer", "2": "twin"} {
		Must(s.Registry.Register(id, registry.Change{Name: gpu.Some(name)}))
	}
	Equal(t, "index", get[api.GPU](t, h, "/api/v1/gpus/trainer").Index, gpu.Some(1))
	s.AllowApply = true
	for _, c := range []struct {
		request string
		body    string
		want    int
	}{
		{request: "GET /api/v1/events?gpu=trainer", want: 200},
		{request: "GET /api/v1/optimize?gpu=trainer", want: 200},
		{request: "POST /api/v1/register", body: `{"gpu_id": "trainer", "tags": ["a"]}`, want: 200},
		{request: "POST /api/v1/optimize/apply", body: `{"gpu_id": "trainer"}`, want: 200},
		{request: "POST /api/v1/optimize/apply", body: `{"gpu_id": "twin"}`, want: 404},
		{request: "POST /api/v1/optimize/apply", body: `{"gpu_id": "twin"}` + "\f", want: 404},
		{request: "POST /api/v1/optimize/apply", body: `{"gpu": "trainer"}`, want: 400},
		{request: "POST /api/v1/optimize/revert", body: `{"gpu_id": "trainer"}`, want: 507}, // No state folder.
		{request: "POST /api/v1/sim/fault/trainer", body: `{"kind": "xid:13"}`, want: 200},
		{request: "POST /api/v1/sim/heal/trainer", want: 200},
		{request: "POST /api/v1/clear/trainer", want: 200},
		{request: "POST /api/v1/clear/twin", want: 404},
		{request: "POST /api/v1/forget/trainer", want: 409}, // It is found, but is not missing.
		{request: "DELETE /api/v1/unregister/trainer", want: 200},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		response := httptest.NewRecorder()
		h.ServeHTTP(response, httptest.NewRequest(method, path, strings.NewReader(c.body)))
		Equal(t, c.request+" "+c.body, response.Code, c.want)
	}
}
