// Package collector exports what GPUs are doing as Prometheus metrics.
//
//	sampler := gpu.NewSampler(nvidia.NewSource())
//	defer sampler.Close()
//	prometheus.MustRegister(collector.New(sampler))
//
// Metrics come in groups that can be switched on and off. Whether the driver
// and each GPU are up is always exported.
package collector

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
	"github.com/gputl/gputl/internal/base/series"
)

// A Group is a set of metrics that is switched on and off as one.
type Group struct {
	Name, Help string
	// Default says whether the group is on unless it is switched off.
	Default bool
}

// A gpuCollector exports some metric families for one GPU at a time.
type gpuCollector struct {
	families []*series.Family
	// collect is given the labels that every series of the GPU has.
	collect func(w *series.Writer, g *gpu.GPU, labels series.Labels)
}

// A group is a Group with the function that makes its collector.
type group struct {
	Group
	build func() gpuCollector
}

func allGroups() []group {
	var groups []group
	for _, table := range readings.Groups {
		groups = append(groups, group{
			Group: Group{Name: table.Name, Help: table.Help, Default: true},
			build: func() gpuCollector { return newReadingsCollector(table.Families) },
		})
	}
	return append(groups,
		group{
			Group: Group{Name: "xid", Help: "counts of the driver's errors (Xids)", Default: true},
			build: newXidCollector,
		},
		group{
			Group: Group{Name: "mig", Help: "the size, memory and activity of each MIG instance", Default: true},
			build: newMIGCollector,
		},
		group{
			Group: Group{Name: "read", Help: "the time and errors of reading each GPU", Default: true},
			build: newReadCollector,
		},
		group{
			Group: Group{Name: "nvlink_link", Help: "the state, traffic and errors of each NVLink"},
			build: newLinkCollector,
		},
		group{
			Group: Group{Name: "process", Help: "the 64 processes with the most memory on each GPU, by PID and name"},
			build: newProcessCollector,
		},
	)
}

// Groups lists the groups of metrics.
func Groups() []Group {
	var groups []Group
	for _, g := range allGroups() {
		groups = append(groups, g.Group)
	}
	return groups
}

// An Option configures the collector.
type Option func(*config)

type config struct {
	// groups says, by name, which are on.
	groups map[string]bool
}

// WithGroup switches one of [Groups] on or off. With any other name, the collector fails to register.
func WithGroup(name string, on bool) Option { return func(c *config) { c.groups[name] = on } }

// WithOnlyGroups switches the named groups on, and all others off.
func WithOnlyGroups(names ...string) Option {
	return func(c *config) {
		for name := range c.groups {
			c.groups[name] = false
		}
		for _, name := range names {
			c.groups[name] = true
		}
	}
}

type collector struct {
	source gpu.Snapshotter
	driver driverCollector
	perGPU []gpuCollector
	// err is a mistake in the options. It makes registering fail, since New cannot return it.
	err error
}

// New returns a collector that takes one snapshot from source for each scrape.
func New(source gpu.Snapshotter, options ...Option) prometheus.Collector {
	groups := allGroups()
	cfg := config{groups: map[string]bool{}}
	var names []string
	for _, g := range groups {
		cfg.groups[g.Name] = g.Default
		names = append(names, g.Name)
	}
	for _, option := range options {
		option(&cfg)
	}

	c := &collector{source: source, driver: newDriverCollector(), perGPU: []gpuCollector{newPresenceCollector()}}
	for name := range cfg.groups {
		if !slices.Contains(names, name) {
			c.err = fmt.Errorf("no group of GPU metrics is called %q; there are %s", name, strings.Join(names, ", "))
		}
	}
	for _, g := range groups {
		if cfg.groups[g.Name] {
			c.perGPU = append(c.perGPU, g.build())
		}
	}
	return c
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	if c.err != nil {
		out <- prometheus.NewInvalidDesc(c.err)
		return
	}
	series.Describe(out, c.driver.families()...)
	for _, part := range c.perGPU {
		series.Describe(out, part.families...)
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	snapshot := c.source.Snapshot()
	w := series.NewWriter(out)
	c.driver.collect(w, snapshot)
	for i := range snapshot.GPUs {
		g := &snapshot.GPUs[i]
		labels := series.Of(&g.Device)
		for _, part := range c.perGPU {
			part.collect(w, g, labels)
		}
	}
}
