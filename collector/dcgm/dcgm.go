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
	"strings"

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
	past           past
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

// WithHostnameLabels sets which labels have it. By default both do: Hostname, as up to dcgm-exporter 4.8.2, and hostname.
func WithHostnameLabels(names ...string) Option {
	return func(c *collector) { c.hostnameLabels = names }
}

// New returns a collector that takes one snapshot from source for each scrape.
func New(source gpu.Snapshotter, options ...Option) prometheus.Collector {
	c := &collector{
		source: source, counters: defaultCounters(), hostname: hostname.Get(), hostnameLabels: []string{"Hostname", "hostname"},
		workloads: func(*gpu.Snapshot) map[string][]gpu.Workload { return nil },
	}
	c.past.start()
	for _, option := range options {
		option(c)
	}
	return c
}

// Describe describes nothing, since the labels of one metric differ from series to series.
func (*collector) Describe(chan<- *prometheus.Desc) {}

// An entity is what one set of series is about: a GPU, or one of its slices.
type entity struct {
	*gpu.Readings
	gpu    *gpu.GPU
	driver *gpu.Driver
	trend  trend
	// memory and activity are the slice's own. All else is its GPU's.
	memory   *gpu.Memory
	activity *gpu.Activity
	slice    *gpu.MIGInstance
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	s, w := c.source.Snapshot(), series.NewWriter(out)
	held, trends := c.workloads(s), c.past.advance(s)
	for i := range s.GPUs {
		g := &s.GPUs[i]
		if g.Status == gpu.StatusPaused || g.Status == gpu.StatusNoDriver {
			continue
		}
		r := &g.Readings
		e := entity{Readings: r, gpu: g, driver: &s.Driver, trend: trends[g.UUID], memory: &r.Memory, activity: &r.Activity}
		labels := c.labelsOf(&e)
		if len(r.MIGInstances) == 0 {
			c.collect(w, &e, labels, held[g.UUID])
		}
		for k := range r.MIGInstances {
			m := &r.MIGInstances[k]
			e.slice, e.memory, e.activity = m, &m.Memory, &m.Activity
			c.collect(w, &e, labels.With("GPU_I_PROFILE", m.Profile, "GPU_I_ID", strconv.Itoa(m.ID)), held[g.UUID])
		}
	}
}

func (c *collector) labelsOf(e *entity) series.Labels {
	g := e.gpu
	labels := series.Pairs("gpu", g.Index.String(), "UUID", g.UUID, "pci_bus_id", busID(g.PCIBusID), "device", "nvidia"+g.Index.String(), "modelName", g.Model)
	for _, name := range c.hostnameLabels {
		labels = labels.With(name, c.hostname)
	}
	for _, l := range c.counters.labels {
		if text := l.field.asText(e); text != "" {
			labels = labels.With(l.name, text)
		}
	}
	return labels
}

// busID writes an address as NVML does.
func busID(address string) string {
	domain, rest, ok := strings.Cut(strings.ToUpper(address), ":")
	if !ok {
		return ""
	}
	return strings.Repeat("0", max(0, 8-len(domain))) + domain + ":" + rest
}

func (c *collector) collect(w *series.Writer, e *entity, labels series.Labels, workloads []gpu.Workload) {
	for _, labels := range copiesFor(e, labels, workloads) {
		for _, m := range c.counters.metrics {
			if m.field.series != nil {
				m.field.series(c, e, func(v float64, more ...string) { w.Add(m.family, v, labels, series.Pairs(more...)) })
			} else if v, ok := m.field.number(e).Get(); ok {
				w.Add(m.family, v, labels)
			}
		}
	}
}

// copiesFor follows dcgm-exporter: of the pods that share a device the last is named, and each job has a copy of every series.
func copiesFor(e *entity, labels series.Labels, workloads []gpu.Workload) (copies []series.Labels) {
	var pod []string
	var jobs []string
	for _, k := range workloads {
		switch {
		case !k.Allocated || e.slice != nil && k.GPUInstance != gpu.Some(e.slice.ID):
		case k.Kind == gpu.WorkloadPod:
			pod = []string{"container", k.Container, "namespace", k.Namespace, "pod", k.Pod}
		case k.Kind == gpu.WorkloadSlurm && !slices.Contains(jobs, k.SlurmJob):
			jobs = append(jobs, k.SlurmJob)
		}
	}
	labels = slices.Clone(labels.With(pod...)).Sorted()
	for _, job := range jobs {
		copies = append(copies, labels.With("hpc_job", job).Sorted())
	}
	if copies == nil {
		return []series.Labels{labels}
	}
	return copies
}
