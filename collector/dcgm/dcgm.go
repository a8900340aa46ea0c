// Package dcgm exports GPUs under the names, units and labels of NVIDIA's
// dcgm-exporter, so that its dashboards and alerts work with no DCGM.
//
//	prometheus.MustRegister(dcgm.New(sampler, dcgm.WithWorkloads(tracker.Workloads)))
//
// It shows the same snapshot as the other collectors, and makes no call of its own.
package dcgm

import (
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/hostname"
	"github.com/gputl/gputl/internal/base/series"
)

type collector struct {
	source         gpu.Snapshotter
	counters       *Counters
	workloads      func(*gpu.Snapshot) map[string][]gpu.Workload
	hostname       string
	hostnameLabels []string
	// started is when the collector was made.
	started time.Time
	trends  trendTracker
}

// An Option configures the collector.
type Option func(*collector)

// WithCounters exports the fields of a counters file, in place of dcgm-exporter's default ones.
func WithCounters(counters *Counters) Option { return func(c *collector) { c.counters = counters } }

// WithWorkloads adds the labels of pods and Slurm jobs. The function must be quick.
func WithWorkloads(f func(*gpu.Snapshot) map[string][]gpu.Workload) Option {
	return func(c *collector) { c.workloads = f }
}

// WithHostname sets the node's name. The default is $NODE_NAME, or else the machine's.
func WithHostname(name string) Option { return func(c *collector) { c.hostname = name } }

// WithHostnameLabels sets which labels have the node's name.
// By default two do: Hostname, as up to dcgm-exporter 4.8.2, and hostname.
func WithHostnameLabels(names ...string) Option {
	return func(c *collector) { c.hostnameLabels = names }
}

// New returns a collector that takes one snapshot from source for each scrape.
func New(source gpu.Snapshotter, options ...Option) prometheus.Collector {
	c := &collector{
		source:         source,
		counters:       defaultCounters(),
		hostname:       hostname.Get(),
		hostnameLabels: []string{"Hostname", "hostname"},
		started:        time.Now(),
		workloads:      func(*gpu.Snapshot) map[string][]gpu.Workload { return nil },
	}
	for _, option := range options {
		option(c)
	}
	return c
}

// Describe describes nothing, since the labels of one metric differ from series to series.
func (*collector) Describe(chan<- *prometheus.Desc) {}

// An entity is what one set of series is about: a GPU, or one of its MIG instances.
type entity struct {
	*gpu.Readings
	gpu    *gpu.GPU
	driver *gpu.Driver
	trend  trend
	// instance is nil for a whole GPU.
	instance *gpu.MIGInstance
	// For a MIG instance, memory and activity are its own. All else is its GPU's.
	memory   *gpu.Memory
	activity *gpu.Activity
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	snapshot := c.source.Snapshot()
	w := series.NewWriter(out)
	workloads := c.workloads(snapshot)
	trends := c.trends.advance(snapshot)
	for i := range snapshot.GPUs {
		g := &snapshot.GPUs[i]
		if g.Status == gpu.StatusPaused || g.Status == gpu.StatusNoDriver {
			continue
		}
		e := &entity{
			Readings: &g.Readings,
			gpu:      g,
			driver:   &snapshot.Driver,
			trend:    trends[g.UUID],
			memory:   &g.Readings.Memory,
			activity: &g.Readings.Activity,
		}
		c.collectGPU(w, e, workloads[g.UUID])
	}
}

// collectGPU exports a GPU, or in its place each of its MIG instances. It changes e to be each instance in turn.
func (c *collector) collectGPU(w *series.Writer, e *entity, workloads []gpu.Workload) {
	gpuLabels := c.labelsOf(e)
	if len(e.MIGInstances) == 0 {
		c.collectEntity(w, e, gpuLabels, workloads)
		return
	}
	for i := range e.MIGInstances {
		instance := &e.MIGInstances[i]
		e.instance = instance
		e.memory = &instance.Memory
		e.activity = &instance.Activity
		labels := gpuLabels.With("GPU_I_PROFILE", instance.Profile, "GPU_I_ID", strconv.Itoa(instance.ID))
		c.collectEntity(w, e, labels, workloads)
	}
}

// labelsOf returns the labels that every series of a GPU has.
func (c *collector) labelsOf(e *entity) series.Labels {
	g := e.gpu
	labels := series.Pairs(
		"gpu", g.Index.String(),
		"UUID", g.UUID,
		"pci_bus_id", busID(g.PCIBusID),
		"device", "nvidia"+g.Index.String(),
		"modelName", g.Model,
	)
	for _, name := range c.hostnameLabels {
		labels = labels.With(name, c.hostname)
	}
	for _, fieldLabel := range c.counters.labels {
		if text := fieldLabel.field.asText(e); text != "" {
			labels = labels.With(fieldLabel.name, text)
		}
	}
	return labels
}

func (c *collector) collectEntity(w *series.Writer, e *entity, entityLabels series.Labels, workloads []gpu.Workload) {
	for _, labels := range withWorkloadLabels(e, entityLabels, workloads) {
		for _, metric := range c.counters.metrics {
			if metric.field.series != nil {
				metric.field.series(c, e, func(value float64, ownLabels ...string) {
					w.Add(metric.family, value, labels, series.Pairs(ownLabels...))
				})
			} else if value, ok := metric.field.number(e).Get(); ok {
				w.Add(metric.family, value, labels)
			}
		}
	}
}

// withWorkloadLabels returns a set of labels for each copy of an entity's series. It follows dcgm-exporter: of the
// pods that share a device only the last is named, and each Slurm job has a copy of every series.
func withWorkloadLabels(e *entity, labels series.Labels, workloads []gpu.Workload) []series.Labels {
	var podLabels []string
	var jobs []string
	for _, workload := range workloads {
		holdsEntity := e.instance == nil || workload.GPUInstance == gpu.Some(e.instance.ID)
		if !workload.Allocated || !holdsEntity {
			continue
		}
		switch {
		case workload.Kind == gpu.WorkloadPod:
			podLabels = []string{"container", workload.Container, "namespace", workload.Namespace, "pod", workload.Pod}
		case workload.Kind == gpu.WorkloadSlurm && !slices.Contains(jobs, workload.SlurmJob):
			jobs = append(jobs, workload.SlurmJob)
		}
	}
	// Sorted works in place, and other entities share the labels that were passed in.
	labels = slices.Clone(labels.With(podLabels...)).Sorted()
	if len(jobs) == 0 {
		return []series.Labels{labels}
	}
	var copies []series.Labels
	for _, job := range jobs {
		copies = append(copies, labels.With("hpc_job", job).Sorted())
	}
	return copies
}
