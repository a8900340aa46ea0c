package collector

import (
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
	"github.com/gputl/gputl/internal/base/series"
)

func newLinks() part {
	t := newTable(readings.Link, "link")
	return part{t.families, func(w *series.Writer, g *gpu.GPU, labels series.Labels) {
		for i := range g.Readings.NVLink.Links {
			t.collect(w, &g.Readings.NVLink.Links[i], labels.With("link", strconv.Itoa(i)))
		}
	}}
}
