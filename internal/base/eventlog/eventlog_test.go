package eventlog_test

import (
	"slices"
	"testing"

	"github.com/gputl/gputl/internal/base/eventlog"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestNoStormPushesOutARareSeriousEntry(t *testing.T) {
	for name, storm := range map[string]struct {
		state string
		kinds int
	}{
		"one harmless kind":   {state: "healthy", kinds: 1},
		"many harmless kinds": {state: "healthy", kinds: 5000},
		"many minor kinds":    {state: "degraded", kinds: 5000},
		"some serious kinds":  {state: "unhealthy", kinds: 50},
	} {
		var l eventlog.Log[int, int]
		l.Add(0, eventlog.TierOf("unhealthy"), 0)
		for i := 1; i <= 5000; i++ {
			l.Add(1+i%storm.kinds, eventlog.TierOf(storm.state), i)
		}
		all := l.All()
		Equal(t, name+": first", all[0], 0)
		Equal(t, name+": last", all[len(all)-1], 5000)
		Equal(t, name+": kept and dropped", len(all)+l.Dropped, 5001)
		AtMost(t, name+": kept", len(all), eventlog.PerTier+1)
		DeepEqual(t, name+": order", all, slices.Sorted(slices.Values(all)))
	}
}
