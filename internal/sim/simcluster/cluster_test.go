package simcluster_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gputl/gputl/internal/daemon/simnode"
	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/internal/sim/simcluster"
	"github.com/gputl/gputl/internal/sim/topology"
)

func newCluster(t *testing.T, nodes int, simulation string) (*simcluster.Cluster, error) {
	text := fmt.Sprintf("topology: {nodePools: {a: {gpuCount: 8, gpuProduct: H100, nodes: %d}}}\n", nodes)
	text += "simulation: " + simulation
	quiet := slog.New(slog.DiscardHandler)
	c := simcluster.New(simcluster.Config{
		StartDaemon: simnode.Options{}.Start,
		Topology:    Must(topology.Read(WriteFile(t.TempDir(), "t.yaml", text))),
		Log:         quiet,
		NodeLog:     quiet,
		PodMetrics:  true,
	})
	t.Cleanup(func() {
		for _, n := range c.Nodes() {
			c.Remove(n.Name)
		}
	})
	return c, c.Populate()
}

func TestAScript(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := Must(newCluster(t, 2, `
  jobs:
    - {node: a-0, gpus: [0, 1], namespace: ml, utilization: 50, at: 1m, for: 2m}
    - {node: a-0, gpus: [2], user: root}
  faults: [{node: a-0, gpu: 3, kind: overheat, at: 1m, for: 2m}, {node: a-1, kind: down, at: 1m, for: 2m}]`))
		began := time.Now()
		after := func(d time.Duration, path string) (int, Scrape) {
			time.Sleep(d)
			c.Step(t.Context(), time.Since(began), true)
			time.Sleep(11 * time.Second)
			w := httptest.NewRecorder()
			c.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
			return w.Code, Scrape(w.Body.String())
		}
		wantQuiet := func() {
			_, s := after(0, "/nodes/a-0/metrics")
			s.Want(t, "gpu_allocated", 0, 0, 1, 0, 0, 0, 0, 0)
			s.Want(t, "gpu_node_health_state state=healthy", 1)
			status, _ := after(0, "/nodes/a-1/metrics")
			Equal(t, "status", status, http.StatusOK)
		}
		wantQuiet()

		_, s := after(time.Minute, "/nodes/a-0/metrics")
		s.Want(t, "gpu_workload_utilization_ratio", 0.5, 0.5, 0)
		s.Want(t, "gpu_health_finding gpu=3 reason=too_hot", 1)
		status, _ := after(0, "/nodes/a-1/metrics")
		Equal(t, "status", status, http.StatusServiceUnavailable)
		_, s = after(0, "/kube-state-metrics")
		s.Want(t, "kube_pod_container_resource_requests namespace=ml", 2)

		time.Sleep(2 * time.Minute)
		wantQuiet()
	})
}

func TestSeededSharesAndRates(t *testing.T) {
	c := Must(newCluster(t, 8, "{workloads: {busy: 0.5, idle: 0.25}, faultsPerGPUDay: 4.8}"))
	var busy, idle, faulty, all float64
	for elapsed := time.Duration(0); elapsed < 500*time.Hour; elapsed += 2 * time.Hour {
		for _, n := range c.Nodes() {
			faulty += float64(len(simcluster.FaultsAt(c, n, elapsed)))
			for _, tenant := range simcluster.TenantsAt(c, n, elapsed) {
				all++
				if tenant.Utilization.High > 0 {
					busy++
				} else if tenant.Kind != "" {
					idle++
				}
			}
		}
	}
	Near(t, "busy share", busy/all, 0.5, 0.02)
	Near(t, "idle share", idle/all, 0.25, 0.02)
	Near(t, "faulty share", faulty/all, 0.1, 0.02)
}

func TestMistakesInAScript(t *testing.T) {
	for script, want := range map[string]string{
		"{faults: [{node: b-0, kind: lost}]}":         "faults[0]: there is no node",
		"{faults: [{node: a-0, kind: los}]}":          "no fault is called",
		"{faults: [{node: a-0, gpu: 8, kind: lost}]}": "are 0 to 7",
		"{jobs: [{node: a-0}]}":                       "jobs[0]: the GPUs",
	} {
		_, err := newCluster(t, 1, script)
		ErrorContains(t, script, err, want)
	}
}
