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

// A part exports some families for one GPU, whose own labels it is given.
type part struct {
	families []*series.Family
	collect  func(w *series.Writer, g *gpu.GPU, labels series.Labels)
}

type group struct {
	Group
	build func() part
}

func allGroups() (groups []group) {
	for _, g := range readings.Groups {
		groups = append(groups, group{Group{g.Name, g.Help, true}, func() part { return newReadings(g.Families) }})
	}
	return append(groups,
		group{Group{"xid", "counts of Xid events", true}, newXids},
		group{Group{"mig", "each MIG instance", true}, newMIG},
		group{Group{"read", "the time and errors of reading each GPU", true}, newReads},
		group{Group{"nvlink_link", "each NVLink by itself", false}, newLinks},
		group{Group{"process", "each process by PID and name, for the 64 with the most memory on a GPU", false}, newProcesses},
	)
}

// Groups lists the groups of metrics.
func Groups() (groups []Group) {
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
	driver driver
	parts  []part
	err    error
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

	c := &collector{source: source, driver: newDriver(), parts: []part{newPresence()}}
	for name := range cfg.groups {
		if !slices.Contains(names, name) {
			c.err = fmt.Errorf("no group of GPU metrics is called %q; there are %s", name, strings.Join(names, ", "))
		}
	}
	for _, g := range groups {
		if cfg.groups[g.Name] {
			c.parts = append(c.parts, g.build())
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
	for _, p := range c.parts {
		series.Describe(out, p.families...)
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	snapshot, w := c.source.Snapshot(), series.NewWriter(out)
	c.driver.collect(w, snapshot)
	for i := range snapshot.GPUs {
		g := &snapshot.GPUs[i]
		labels := series.Of(&g.Device)
		for _, p := range c.parts {
			p.collect(w, g, labels)
		}
	}
}
