package e2e

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/procfs"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

// BenchmarkFleet has one Prometheus scrape $GPUS simulated GPUs every 15 s for three minutes, and then asks it.
func BenchmarkFleet(b *testing.B) {
	gpus := Must(strconv.Atoi(cmp.Or(os.Getenv("GPUS"), "4096")))
	sim, address := startGPUSim(b, fmt.Sprintf(`
topology: {nodePools: {h100: {gpuCount: 8, gpuProduct: NVIDIA-H100-80GB-HBM3, nodes: %d}}}
simulation: {faultsPerGPUDay: 0.5}`, gpus/8), "--policy.dir=../../examples/policies")
	began, p := time.Now(), scrapeCluster(b, address, "15s")
	slowestRules := 0.0
	for range 12 {
		time.Sleep(15 * time.Second)
		for _, group := range Must(p.Rules(b.Context(), nil)).Groups {
			took := 0.0
			for _, rule := range group.Rules {
				took += evaluationSeconds(rule)
			}
			slowestRules = max(slowestRules, took/group.Interval)
		}
	}
	value := func(query string) float64 { return float64(p.vector(b, query+" or vector(0)")[0].Value) }
	b.ReportMetric(slowestRules, "rules/interval")
	b.ReportMetric(value("count(gpu_up)"), "GPUs")
	b.ReportMetric(value("sum(count_over_time(up[1h]))"), "scrapes")
	b.ReportMetric(value("sum(count_over_time(up[1h]) - sum_over_time(up[1h]))"), "failed-scrapes")
	b.ReportMetric(value("sum(scrape_samples_scraped)"), "series")
	stat := Must(Must(procfs.NewProc(sim.Cmd.Process.Pid)).Stat())
	b.ReportMetric(float64(stat.ResidentMemory())/(1<<20), "gpusim-MiB")
	b.ReportMetric(stat.CPUTime()/time.Since(began).Seconds(), "gpusim-cores")

	timed := func(f func()) float64 {
		start := time.Now()
		f()
		return time.Since(start).Seconds()
	}
	b.ReportMetric(timed(func() { p.gputl(b, "fleet") }), "fleet-s")
	slowest, slow := 0.0, ""
	for _, d := range dashboards() {
		for _, panel := range d.Panels {
			for _, q := range panel.Targets {
				took := timed(func() { p.ask(b, q, 2*time.Minute) })
				if slowest = max(slowest, took); took > 1 {
					slow += fmt.Sprintf("%s/%s %.1f s; ", d.name, panel.Title, took)
				}
			}
		}
	}
	b.Log("over a second:", slow)
	b.ReportMetric(slowest, "slowest-query-s")
	if gpus <= 4096 {
		b.ReportMetric(timed(func() { p.gputl(b, "assess", "--range=2m") }), "assess-120-steps-s")
	}
	b.ReportMetric(0, "ns/op")
}

func evaluationSeconds(rule any) float64 {
	if alerting, ok := rule.(v1.AlertingRule); ok {
		return alerting.EvaluationTime
	}
	return rule.(v1.RecordingRule).EvaluationTime
}
