package eventlog_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gputl/gputl/internal/base/eventlog"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestNoStormPushesOutARareSeriousEntry(t *testing.T) {
	for name, storm := range map[string]func(l *eventlog.Log[int, int], i int){
		"one harmless kind":   func(l *eventlog.Log[int, int], i int) { l.Add(1, eventlog.TierOf("healthy"), i) },
		"many harmless kinds": func(l *eventlog.Log[int, int], i int) { l.Add(i, eventlog.TierOf("healthy"), i) },
		"many minor kinds":    func(l *eventlog.Log[int, int], i int) { l.Add(i, eventlog.TierOf("degraded"), i) },
		"some serious kinds":  func(l *eventlog.Log[int, int], i int) { l.Add(1+i%50, eventlog.TierOf("unhealthy"), i) },
	} {
		var l eventlog.Log[int, int]
		l.Add(0, eventlog.TierOf("unhealthy"), 0)
		for i := 1; i <= 5000; i++ {
			storm(&l, i)
		}
		all := l.All()
		Equal(t, name+": first, last and total", fmt.Sprint(all[0], all[len(all)-1], len(all)+l.Dropped), "0 5000 5001")
		Equal(t, name+": bounded and in order", len(all) <= eventlog.PerTier+1 && slices.IsSorted(all), true)
	}
}
