package dcgm

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/xids"
)

// xidWindow is dcgm-exporter's default.
const xidWindow = 5 * time.Minute

// past holds what the fields need that one snapshot cannot give.
type past struct {
	started time.Time

	mu sync.Mutex
	at time.Time
	// trends is by UUID, and is replaced rather than changed.
	trends map[string]trend
}

type trend struct {
	linkBytes gpu.Value
	linkRate  gpu.Value
	xids      []gpu.XidCount
	// recent has the rises of the counts within the window.
	recent []gpu.XidCount
}

func (p *past) start() { p.started = time.Now() }

func (p *past) advance(s *gpu.Snapshot) map[string]trend {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trends != nil && !s.Time.After(p.at) {
		return p.trends
	}
	next := make(map[string]trend, len(s.GPUs))
	for i := range s.GPUs {
		g := &s.GPUs[i]
		before, t := p.trends[g.UUID], trend{xids: g.Xids}
		if bytes := g.Readings.NVLink.Bytes; bytes.Transmit.Present() && bytes.Receive.Present() {
			now := bytes.Transmit.Or(0) + bytes.Receive.Or(0)
			t.linkBytes, t.linkRate = gpu.Some(now), gpu.Some(max(0, now-before.linkBytes.Or(now))/s.Time.Sub(p.at).Seconds())
		}
		t.recent = slices.Clone(before.recent)
		for _, x := range g.Xids {
			if k := slices.IndexFunc(before.xids, func(old gpu.XidCount) bool { return old.Code == x.Code }); k >= 0 {
				x.Count -= min(x.Count, before.xids[k].Count)
			}
			t.recent = append(t.recent, x)
		}
		t.recent = slices.DeleteFunc(t.recent, func(x gpu.XidCount) bool { return x.Count == 0 || s.Time.Sub(x.Last) > xidWindow })
		next[g.UUID] = t
	}
	p.at, p.trends = s.Time, next
	return next
}

// lastXid passes over those from before the start, as DCGM does, or an alert on
// it would fire for an old line of the kernel's log. DCGM too finds three codes there.
func lastXid(c *collector, e *entity, add adder) {
	var last gpu.XidCount
	for _, x := range e.gpu.Xids {
		known := !x.Last.Before(c.past.started.Add(-time.Second)) || x.Code == 79 || x.Code == 119 || x.Code == 120
		if known && !x.Last.Before(last.Last) {
			last = x
		}
	}
	switch {
	case last.Count > 0:
		add(float64(last.Code), "err_code", strconv.Itoa(last.Code), "err_msg", xids.Of(last.Code).Meaning)
	case e.gpu.Up():
		add(0, "err_code", "0", "err_msg", "No Error")
	}
}

func recentXids(_ *collector, e *entity, add adder) {
	window, counts := strconv.FormatInt(xidWindow.Milliseconds(), 10), map[int]uint64{}
	for _, x := range e.trend.recent {
		counts[x.Code] += x.Count
	}
	for code, n := range counts {
		add(float64(n), "xid", strconv.Itoa(code), "window_size_in_ms", window)
	}
	if len(counts) == 0 && e.gpu.Up() {
		add(0, "window_size_in_ms", window)
	}
}
