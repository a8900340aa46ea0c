package collector

import (
	"slices"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
	"github.com/gputl/gputl/internal/base/series"
)

// A table exports families of package readings, which is where a new reading gets its name.
type table[T any] struct {
	families []*series.Family
	rows     []row[T]
}

// A row is one series of a table.
type row[T any] struct {
	family *series.Family
	labels series.Labels
	get    func(*T) gpu.Value
}

// newTable prepares the labels of all series once, so that a scrape does not have to.
// The scope labels say which T of a GPU a series is about, such as which NVLink.
func newTable[T any](families []readings.Family[T], scope ...string) table[T] {
	var t table[T]
	for _, f := range families {
		family := series.NewGPUFamily(f.Name, f.Help, slices.Concat(scope, f.Labels)...)
		t.families = append(t.families, family)
		for _, s := range f.Series {
			var labels series.Labels
			for i, name := range f.Labels {
				labels = labels.With(name, s.LabelValues[i])
			}
			t.rows = append(t.rows, row[T]{family: family, labels: labels, get: s.Get})
		}
	}
	return t
}

func (t table[T]) collect(w *series.Writer, from *T, labels series.Labels) {
	for _, r := range t.rows {
		if v, ok := r.get(from).Get(); ok {
			w.Add(r.family, v, labels, r.labels)
		}
	}
}

// newReadingsCollector exports one group of the readings of a whole GPU.
func newReadingsCollector(families []readings.Family[gpu.Readings]) gpuCollector {
	table := newTable(families)
	collect := func(w *series.Writer, g *gpu.GPU, labels series.Labels) { table.collect(w, &g.Readings, labels) }
	return gpuCollector{families: table.families, collect: collect}
}
