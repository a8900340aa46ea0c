package collector

import (
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/readings"
	"github.com/gputl/gputl/internal/base/series"
)

// newXidCollector exports how often each GPU has had each Xid.
func newXidCollector() gpuCollector {
	byCode := series.NewGPUFamily("gpu_xid_errors_total",
		"GPU errors (Xids) with the code in the xid label. A series appears with the first such error.",
		"xid")
	lastSeen := series.NewGPUFamily("gpu_xid_last_timestamp_seconds",
		"Unix time of the last GPU error (Xid) with the code in the xid label.",
		"xid")
	allCodes := series.NewGPUFamily("gpu_xid_events_total",
		"GPU errors (Xids) with any code. The series starts at 0, so increase() sees the first error.")

	collect := func(w *series.Writer, g *gpu.GPU, labels series.Labels) {
		var total uint64
		for _, xid := range g.Xids {
			code := series.Pairs("xid", strconv.Itoa(xid.Code))
			w.Add(byCode, float64(xid.Count), labels, code)
			w.Add(lastSeen, readings.Seconds(xid), labels, code)
			total += xid.Count
		}
		w.Add(allCodes, float64(total), labels)
	}
	return gpuCollector{families: []*series.Family{byCode, lastSeen, allCodes}, collect: collect}
}
