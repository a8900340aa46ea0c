package collector

import (
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
	"github.com/gputl/gputl/internal/base/series"
)

func newXids() part {
	byCode := series.NewGPUFamily("gpu_xid_errors_total", "Xid events with one code. A series begins with its first event.", "xid")
	last := series.NewGPUFamily("gpu_xid_last_timestamp_seconds", "When an Xid was last seen.", "xid")
	all := series.NewGPUFamily("gpu_xid_events_total", "All Xid events. It is there from 0, so increase() sees the first one.")
	return part{[]*series.Family{byCode, last, all}, func(w *series.Writer, g *gpu.GPU, labels series.Labels) {
		var total uint64
		for _, x := range g.Xids {
			code := series.Pairs("xid", strconv.Itoa(x.Code))
			w.Add(byCode, float64(x.Count), labels, code)
			w.Add(last, readings.Seconds(x), labels, code)
			total += x.Count
		}
		w.Add(all, float64(total), labels)
	}}
}
