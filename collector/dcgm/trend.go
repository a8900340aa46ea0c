package dcgm

import (
	"slices"
	"sync"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// A trend is what has changed on one GPU, which one snapshot alone cannot tell.
type trend struct {
	// linkBytes is the NVLink traffic so far, both ways.
	linkBytes          gpu.Value
	linkBytesPerSecond gpu.Value
	// xids are the GPU's counts so far. recentXids are the rises of those counts within xidWindow.
	xids, recentXids []gpu.XidCount
}

// A trendTracker compares each snapshot with the previous one. It is safe for concurrent use.
type trendTracker struct {
	mu           sync.Mutex
	lastSnapshot time.Time
	// byUUID is replaced rather than changed, so that a scrape can read it without the lock.
	byUUID map[string]trend
}

// advance returns each GPU's trend by its UUID. A snapshot that is no newer than the last one changes nothing.
func (t *trendTracker) advance(snapshot *gpu.Snapshot) map[string]trend {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byUUID != nil && !snapshot.Time.After(t.lastSnapshot) {
		return t.byUUID
	}
	elapsed := snapshot.Time.Sub(t.lastSnapshot)
	trends := make(map[string]trend, len(snapshot.GPUs))
	for i := range snapshot.GPUs {
		g := &snapshot.GPUs[i]
		trends[g.UUID] = t.byUUID[g.UUID].next(g, snapshot.Time, elapsed)
	}
	t.lastSnapshot = snapshot.Time
	t.byUUID = trends
	return trends
}

// next returns the trend that follows from this one and a GPU's new readings.
func (t trend) next(g *gpu.GPU, now time.Time, elapsed time.Duration) trend {
	next := trend{xids: g.Xids, recentXids: t.xidRises(g, now)}
	transmitted, hasTransmitted := g.Readings.NVLink.Bytes.Transmit.Get()
	received, hasReceived := g.Readings.NVLink.Bytes.Receive.Get()
	if hasTransmitted && hasReceived {
		total := transmitted + received
		rise := max(0, total-t.linkBytes.Or(total))
		next.linkBytes = gpu.Some(total)
		next.linkBytesPerSecond = gpu.Some(rise / elapsed.Seconds())
	}
	return next
}

// xidRises adds the new rises of a GPU's Xid counts to the recent ones, and drops those older than xidWindow.
func (t trend) xidRises(g *gpu.GPU, now time.Time) []gpu.XidCount {
	rises := slices.Clone(t.recentXids)
	for _, xid := range g.Xids {
		hasSameCode := func(previous gpu.XidCount) bool { return previous.Code == xid.Code }
		if i := slices.IndexFunc(t.xids, hasSameCode); i >= 0 {
			xid.Count -= min(xid.Count, t.xids[i].Count)
		}
		rises = append(rises, xid)
	}
	return slices.DeleteFunc(rises, func(rise gpu.XidCount) bool {
		return rise.Count == 0 || now.Sub(rise.Last) > xidWindow
	})
}
