package e2e

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/internal/fleet"
)

// Of 30 GPUs, 26 can be seen. Eleven of those are held, three idle, and one in MIG mode.
const knownCluster = `
topology:
  nodePools:
    h100: {gpuCount: 8, gpuProduct: NVIDIA-H100-80GB-HBM3, gpuMemory: 81920, nodes: 2}
    mig: {gpuCount: 2, gpuProduct: NVIDIA-A100-SXM4-80GB, gpuMemory: 81920, mig: true}
    t4: {gpuCount: 4, gpuProduct: Tesla-T4, gpuMemory: 16384, nodes: 3}
simulation:
  workloads: {pending: 3}
  jobs:
    - {node: h100-0, gpus: [0, 1, 2, 3], name: "4711", user: ada, account: physics, utilization: 90}
    - {node: h100-0, gpus: [4], name: "4712", user: bo, account: biology, utilization: 0}
    - {node: h100-1, gpus: [0, 1], namespace: ml, name: notebook, utilization: 0}
    - {node: t4-0, gpus: [0, 1, 2], namespace: web, name: serve, utilization: 40}
    - {node: mig-0, gpus: [0], namespace: ml, name: slices, utilization: 50}
  faults:
    - {node: h100-0, gpu: 1, kind: overheat}
    - {node: h100-0, gpu: 1, kind: power_brake}
    - {node: h100-0, gpu: 2, kind: "xid:48", at: 1s}
    - {node: t4-2, kind: down}
`

func TestACluster(t *testing.T) {
	t.Parallel()
	_, address := startGPUSim(t, knownCluster, "--dcgm.enable", "--policy.dir=../../examples/policies")
	p := scrapeCluster(t, address, "1s")
	p.await(t, "count(count_over_time(up[1m]) >= 12)", 7)
	p.await(t, `count(gpu_health_state{state=~"unhealthy|degraded"} == 1)`, 2)
	t.Run("dashboards", func(t *testing.T) { testDashboards(t, p) })
	t.Run("fleet", func(t *testing.T) { testFleet(t, p) })
	t.Run("behind a gateway", func(t *testing.T) { testGateway(t, p) })
	t.Run("assess", func(t *testing.T) {
		total := assessment(t, p, "--range=5s").Total
		for i, want := range [...]float64{6, 3, 15, 1, 1} {
			near(t, fmt.Sprint("GPUs in part ", i), total.Parts()[i]*3600/5, want, 0.001)
		}
	})
}

func TestWhatIsOutOfSight(t *testing.T) {
	t.Parallel()
	p := startConfigured(t, "", "--web.enable-remote-write-receiver")
	const finding, lost = "|check=xid|state=unhealthy|action=reboot_node|reason=xid_79|gpu=2", "|instance=lost|uuid=GPU-c"
	has(t, shipped("alerts/health.yml"), "record: uuid:gpu_health_finding:last\n")
	cluster := &past{t: t, url: p.url, now: map[string]float64{
		"up|job=gputl|instance=down": 0, "uuid:gpu_health_finding:last|job=gputl|instance=down|uuid=GPU-a" + finding: 1,
		"up|job=gputl|instance=mended": 1, "uuid:gpu_health_finding:last|job=gputl|instance=mended|uuid=GPU-b" + finding: 1,
		"gpu_driver_paused|instance=resting": 1, "gpu_node_health_state|instance=resting|state=healthy": 1,
		"gpu_info|model=A100" + lost: 1,
	}}
	for slice := range 7 {
		cluster.now[fmt.Sprint("gpu_workload_info|user=ada|gpu_instance=", slice, lost)] = 1
	}
	cluster.scraped(time.Now())
	cluster.flush()

	table := strings.Join(strings.Fields(p.gputl(t, "fleet")), " ")
	has(t, table, "HELD BY down 2 unhealthy xid_79 reboot_node - down - unknown exporter_down none - Last known findings, of nodes that cannot be scraped: down ")
	paused := p.gputl(t, "fleet", "--match=instance=resting")
	has(t, paused, "as they last were: resting")
	Equal(t, "it says that nothing is wrong", strings.Contains(paused, "Nothing is wrong"), false)

	sums := map[string]float64{}
	for _, d := range dashboards() {
		for _, panel := range d.Panels {
			for _, s := range p.vector(t, fill(panel.Targets[0].Expr)) {
				sums[d.name+"/"+panel.Title] += float64(s.Value)
			}
		}
	}
	for _, name := range []string{"workloads/GPUs held", "fleet/Findings", "fleet/Nodes out of sight"} {
		near(t, name, sums[name], 1, 0)
	}
}

func (p prometheus) gputl(t testing.TB, args ...string) string {
	t.Helper()
	cmd := exec.Command(binary("gputl"), append(args, "--prometheus="+p.url)...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	return string(out)
}

func testFleet(t *testing.T, p prometheus) {
	var report fleet.Report
	Check(json.Unmarshal([]byte(p.gputl(t, "fleet", "-o", "json")), &report))
	Equal(t, "counts", fmt.Sprint(report.Nodes, report.GPUs), "map[degraded:0 healthy:4 unhealthy:1 unknown:1] map[degraded:1 healthy:24 unhealthy:1 unknown:0]")
	var order []string
	for _, problem := range report.Problems {
		order = append(order, fmt.Sprint(problem.Node, " ", problem.Index, " ", problem.Reason))
	}
	has(t, strings.Join(order, ", "), "h100-0 2 xid_48, t4-2  exporter_down, h100-0 1 ")

	table := p.gputl(t, "fleet")
	has(t, strings.Join(strings.Fields(table), " "), "h100-0 2 unhealthy xid_48 reset_gpu job 4711")
	has(t, table, "Simulated nodes: 5.")
	has(t, p.gputl(t, "fleet", "--match=node=t4-0"), "Nothing is wrong.")
}

// testGateway has TLS, a token, a tenant and a path, as Mimir may.
func testGateway(t *testing.T, p prometheus) {
	proxy := http.StripPrefix("/prometheus", httputil.NewSingleHostReverseProxy(Must(url.Parse(p.url))))
	gateway := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer s3cret" || r.Header.Get("X-Scope-OrgID") != "gpus" {
			http.Error(w, "no org id", http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	defer gateway.Close()
	ca := "--tls.ca-file=" + WriteFile(t.TempDir(), "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gateway.Certificate().Raw})))
	mimir := "--prometheus=" + gateway.URL + "/prometheus"
	for want, args := range map[string][]string{
		"xid_48":                {mimir, ca, "--tenant=gpus"},
		"--tenant":              {mimir, ca},
		"--tls.ca-file":         {mimir, "--tenant=gpus"},
		"ends in /prometheus":   {"--prometheus=" + gateway.URL, ca, "--tenant=gpus"},
		"nothing answers":       {"--prometheus=" + freeAddress()},
		"no metrics of gputld":  {mimir, ca, "--tenant=gpus", `--match=node=x"} or up{a="`},
		"must each be one line": {mimir, ca, "--tenant=a\r\nX-Admin: 1"},
	} {
		cmd := exec.Command(binary("gputl"), append([]string{"fleet"}, args...)...)
		cmd.Env = append(os.Environ(), "GPUTL_BEARER_TOKEN=s3cret")
		out, err := cmd.CombinedOutput()
		has(t, string(out), want)
		Equal(t, want+": it succeeds", err == nil, want == "xid_48")
	}
}
