package workload

import (
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/series"
)

type metrics struct {
	info         *series.Family
	memory       *series.Family
	utilization  *series.Family
	allocated    *series.Family
	migAllocated *series.Family

	sourceUp         *series.Family
	sourceAge        *series.Family
	sourceErrors     *series.Family
	sourceUnresolved *series.Family
}

func newMetrics() metrics {
	// Prometheus gives a target's own pod and namespace to every series, so the workload's labels have other names.
	workloadLabels := []string{
		"gpu_instance", "kind", "workload_namespace", "workload_pod", "workload_container",
		"slurm_job", "user", "account", "partition",
	}
	return metrics{
		info: series.NewGPUFamily("gpu_workload_info",
			"1 for each pod, Slurm job, container or user that holds the GPU or one of its MIG instances.",
			workloadLabels...),
		memory: series.NewGPUFamily("gpu_workload_memory_used_bytes",
			"Memory that a workload uses on the GPU or MIG instance.",
			workloadLabels...),
		utilization: series.NewGPUFamily("gpu_workload_utilization_ratio",
			"Share of time in which a workload's kernels ran on the GPU or MIG instance.",
			workloadLabels...),
		allocated: series.NewGPUFamily("gpu_allocated",
			"1 if any workload, busy or idle, holds the GPU or one of its MIG instances."),
		migAllocated: series.NewGPUFamily("gpu_mig_allocated",
			"1 if any workload, busy or idle, holds the MIG instance.",
			"gpu_instance"),

		sourceUp: series.NewFamily("gpu_workload_source_up",
			"1 if a source of workloads answers. The source is kubelet, prolog, job_dir or processes.",
			"source"),
		sourceAge: series.NewFamily("gpu_workload_source_age_seconds",
			"Time since a source of workloads last answered.",
			"source"),
		sourceErrors: series.NewFamily("gpu_workload_source_errors_total",
			"Times that a source of workloads has failed, or has had to skip a part of its answer.",
			"source"),
		sourceUnresolved: series.NewFamily("gpu_workload_source_unresolved_devices",
			"Devices in the last answer of a source of workloads that match no GPU or MIG instance of this node.",
			"source"),
	}
}

// Describe implements prometheus.Collector.
func (t *Tracker) Describe(out chan<- *prometheus.Desc) {
	m := &t.metrics
	series.Describe(out, m.info, m.memory, m.utilization, m.allocated, m.migAllocated)
	series.Describe(out, m.sourceUp, m.sourceAge, m.sourceErrors, m.sourceUnresolved)
}

// Collect implements prometheus.Collector.
func (t *Tracker) Collect(out chan<- prometheus.Metric) {
	w := series.NewWriter(out)
	snapshot := t.snapshots.Snapshot()
	result := t.resultFor(snapshot)
	for i := range snapshot.GPUs {
		g := &snapshot.GPUs[i]
		t.metrics.collectGPU(w, g, result.workloads[g.UUID])
	}
	for i, p := range t.pollers {
		labels := t.metrics.collectSource(w, p.source.Name(), p.state.Load())
		// Without a driver there are no GPUs to match, which is not the source's fault.
		if labels != nil && snapshot.DriverError == nil {
			w.Add(t.metrics.sourceUnresolved, float64(result.unresolved[i]), labels)
		}
	}
	t.metrics.collectSource(w, "processes", t.owners.state())
}

func (m *metrics) collectGPU(w *series.Writer, g *gpu.GPU, workloads []gpu.Workload) {
	labels := series.Of(&g.Device)
	w.AddFlag(m.allocated, len(workloads) > 0, labels)
	for _, instance := range g.Readings.MIGInstances {
		// A workload that holds the whole GPU holds each of its instances.
		held := slices.ContainsFunc(workloads, func(workload gpu.Workload) bool {
			return !workload.GPUInstance.Present() || workload.GPUInstance == gpu.Some(instance.ID)
		})
		w.AddFlag(m.migAllocated, held, labels, series.Pairs("gpu_instance", strconv.Itoa(instance.ID)))
	}
	for i := range workloads {
		m.collectWorkload(w, labels, &workloads[i])
	}
}

func (m *metrics) collectWorkload(w *series.Writer, gpuLabels series.Labels, workload *gpu.Workload) {
	labels := gpuLabels.With(
		"gpu_instance", workload.GPUInstance.String(),
		"kind", string(workload.Kind),
		"workload_namespace", workload.Namespace,
		"workload_pod", workload.Pod,
		"workload_container", workload.Container,
		"slurm_job", workload.SlurmJob,
		"user", workload.User,
		"account", workload.Account,
		"partition", workload.Partition,
	).Sorted()
	w.Add(m.info, 1, labels)
	if bytes, ok := workload.MemoryBytes.Get(); ok {
		w.Add(m.memory, bytes, labels)
	}
	if ratio, ok := workload.UtilizationRatio.Get(); ok {
		w.Add(m.utilization, ratio, labels)
	}
}

// collectSource returns the source's labels, or nil if it has no series.
func (m *metrics) collectSource(w *series.Writer, name string, state *sourceState) series.Labels {
	if state.hasNothingToReport() {
		return nil
	}
	labels := series.Pairs("source", name)
	w.AddFlag(m.sourceUp, state.err == nil && !state.isStuck(), labels)
	w.Add(m.sourceErrors, float64(state.failures), labels)
	if state.answer != nil {
		w.Add(m.sourceAge, time.Since(state.answeredAt).Seconds(), labels)
	}
	return labels
}
