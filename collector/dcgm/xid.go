package dcgm

import (
	"slices"
	"strconv"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/xids"
)

// xidWindow is the time over which recent Xids are counted. It is dcgm-exporter's default.
const xidWindow = 5 * time.Minute

// xidsFromKernelLog are the codes that DCGM finds in the kernel's log, even if they are from before its start.
var xidsFromKernelLog = []int{79, 119, 120}

// lastXid exports the code of a GPU's last Xid. As DCGM does, it skips most of those from before the start.
// Otherwise an alert on the metric would fire for an old line of the kernel's log.
func lastXid(c *collector, e *entity, add addSeries) {
	earliest := c.started.Add(-time.Second)
	var last gpu.XidCount
	for _, xid := range e.gpu.Xids {
		tooOld := xid.Last.Before(earliest) && !slices.Contains(xidsFromKernelLog, xid.Code)
		if !tooOld && !xid.Last.Before(last.Last) {
			last = xid
		}
	}
	switch {
	case last.Count > 0:
		add(float64(last.Code), "err_code", strconv.Itoa(last.Code), "err_msg", xids.Of(last.Code).Meaning)
	case e.gpu.Up():
		add(0, "err_code", "0", "err_msg", "No Error")
	}
}

// recentXids exports how often each code has come within xidWindow.
func recentXids(_ *collector, e *entity, add addSeries) {
	window := strconv.FormatInt(xidWindow.Milliseconds(), 10)
	countByCode := map[int]uint64{}
	for _, rise := range e.trend.recentXids {
		countByCode[rise.Code] += rise.Count
	}
	for code, count := range countByCode {
		add(float64(count), "xid", strconv.Itoa(code), "window_size_in_ms", window)
	}
	if len(countByCode) == 0 && e.gpu.Up() {
		add(0, "window_size_in_ms", window)
	}
}
