package collector

import (
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
	"github.com/gputl/gputl/internal/base/series"
)

// newLinkCollector exports each NVLink by itself.
func newLinkCollector() gpuCollector {
	table := newTable(readings.Link, "link")
	collect := func(w *series.Writer, g *gpu.GPU, labels series.Labels) {
		links := g.Readings.NVLink.Links
		for i := range links {
			table.collect(w, &links[i], labels.With("link", strconv.Itoa(i)))
		}
	}
	return gpuCollector{families: table.families, collect: collect}
}
