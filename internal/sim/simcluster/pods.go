package simcluster

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/series"
)

// podMetrics has the two families of kube-state-metrics that the dashboards read.
type podMetrics struct {
	cluster  *Cluster
	phase    *series.Family
	requests *series.Family
}

func newPodMetrics(c *Cluster) *podMetrics {
	return &podMetrics{
		cluster: c,
		phase: series.NewFamily("kube_pod_status_phase", "1 if a simulated pod is in this phase.",
			"namespace", "pod", "phase"),
		requests: series.NewFamily("kube_pod_container_resource_requests", "How many GPUs a simulated pod asks for.",
			"namespace", "pod", "container", "resource", "unit"),
	}
}

func (m *podMetrics) Describe(out chan<- *prometheus.Desc) { series.Describe(out, m.phase, m.requests) }

func (m *podMetrics) Collect(out chan<- prometheus.Metric) {
	w := series.NewWriter(out)
	add := func(h gpu.Holder, gpus float64, phase string) {
		pod := series.Pairs("namespace", h.Namespace, "pod", h.Pod)
		for _, each := range []string{"Pending", "Running"} {
			w.AddFlag(m.phase, each == phase, pod, series.Pairs("phase", each))
		}
		w.Add(m.requests, gpus, pod, series.Pairs("container", "main", "resource", "nvidia_com_gpu", "unit", "integer"))
	}
	running := map[gpu.Holder]float64{}
	for _, n := range m.cluster.Nodes() {
		for _, t := range n.Tenants() {
			if t.Kind == gpu.WorkloadPod {
				running[t.Holder]++
			}
		}
	}
	for h, gpus := range running {
		add(h, gpus, "Running")
	}
	for i := range m.cluster.Topology.Scenario.Workloads.Pending {
		add(gpu.Holder{Namespace: teams[i%len(teams)], Pod: fmt.Sprint("waiting-", i)}, 8, "Pending")
	}
}
