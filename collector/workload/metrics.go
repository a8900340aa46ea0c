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
	info, memory, utilization, allocated, sliceAllocated *series.Family
	up, age, failures, unresolved                        *series.Family
}

func newMetrics() metrics {
	// Prometheus gives a target's own pod and namespace to every series, so the workload's have other names.
	who := []string{"gpu_instance", "kind", "workload_namespace", "workload_pod", "workload_container", "slurm_job", "user", "account", "partition"}
	return metrics{
		info:           series.NewGPUFamily("gpu_workload_info", "A pod, Slurm job, container or user that holds the GPU or a slice of it.", who...),
		memory:         series.NewGPUFamily("gpu_workload_memory_used_bytes", "Device memory that a workload uses there.", who...),
		utilization:    series.NewGPUFamily("gpu_workload_utilization_ratio", "Share of time in which a workload's kernels ran there.", who...),
		allocated:      series.NewGPUFamily("gpu_allocated", "Whether any workload holds the GPU or a slice of it, be it busy or idle."),
		sliceAllocated: series.NewGPUFamily("gpu_mig_allocated", "Whether any workload holds the slice.", "gpu_instance"),
		up:             series.NewFamily("gpu_workload_source_up", "Whether a source of workloads answers: kubelet, prolog, job_dir or processes.", "source"),
		age:            series.NewFamily("gpu_workload_source_age_seconds", "Time since it last did.", "source"),
		failures:       series.NewFamily("gpu_workload_source_errors_total", "Times that it has failed.", "source"),
		unresolved:     series.NewFamily("gpu_workload_source_unresolved_devices", "Devices in its last answer that are no GPU or slice of this machine.", "source"),
	}
}

// Describe implements prometheus.Collector.
func (t *Tracker) Describe(out chan<- *prometheus.Desc) {
	m := &t.metrics
	series.Describe(out, m.info, m.memory, m.utilization, m.allocated, m.sliceAllocated, m.up, m.age, m.failures, m.unresolved)
}

// Collect implements prometheus.Collector.
func (t *Tracker) Collect(out chan<- prometheus.Metric) {
	m, w, s := &t.metrics, series.NewWriter(out), t.snapshots.Snapshot()
	j := t.join(s)
	for i := range s.GPUs {
		m.collectGPU(w, &s.GPUs[i], j.workloads[s.GPUs[i].UUID])
	}
	for i, f := range t.feeds {
		if labels := m.collectSource(w, f.source.Name(), f.state.Load()); labels != nil && s.DriverError == nil {
			w.Add(m.unresolved, float64(j.unresolved[i]), labels)
		}
	}
	m.collectSource(w, "processes", t.owners.state())
}

func (m *metrics) collectGPU(w *series.Writer, g *gpu.GPU, workloads []gpu.Workload) {
	labels := series.Of(&g.Device)
	w.AddFlag(m.allocated, len(workloads) > 0, labels)
	for _, slice := range g.Readings.MIGInstances {
		held := slices.ContainsFunc(workloads, func(k gpu.Workload) bool { return k.GPUInstance.Or(slice.ID) == slice.ID })
		w.AddFlag(m.sliceAllocated, held, labels, series.Pairs("gpu_instance", strconv.Itoa(slice.ID)))
	}
	for i := range workloads {
		k := &workloads[i]
		who := labels.With("gpu_instance", k.GPUInstance.String(), "kind", string(k.Kind), "workload_namespace", k.Namespace, "workload_pod", k.Pod,
			"workload_container", k.Container, "slurm_job", k.SlurmJob, "user", k.User, "account", k.Account, "partition", k.Partition).Sorted()
		w.Add(m.info, 1, who)
		if v, ok := k.MemoryBytes.Get(); ok {
			w.Add(m.memory, v, who)
		}
		if v, ok := k.UtilizationRatio.Get(); ok {
			w.Add(m.utilization, v, who)
		}
	}
}

// collectSource returns the source's labels, or nil if it has no series.
func (m *metrics) collectSource(w *series.Writer, name string, s *feedState) series.Labels {
	if s.hidden() {
		return nil
	}
	labels := series.Pairs("source", name)
	w.AddFlag(m.up, s.err == nil && !s.stuck(), labels)
	w.Add(m.failures, float64(s.failures), labels)
	if s.answer != nil {
		w.Add(m.age, time.Since(s.answered).Seconds(), labels)
	}
	return labels
}
