//go:build linux && cgo

package main

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// BenchmarkCallsOfTheDaemon counts all NVML calls in a real minute, those of the health monitor included.
func BenchmarkCallsOfTheDaemon(b *testing.B) {
	var daemons sync.WaitGroup
	var mu sync.Mutex
	for _, interval := range []time.Duration{time.Second, 5 * time.Second, 15 * time.Second} {
		d, lib := startOnFake(b)
		daemons.Go(func() {
			time.Sleep(2 * time.Second)
			before := lib.Count(fakenvml.Calls)
			scrapes := int(time.Minute / interval)
			for range scrapes {
				Get(b, "http://"+d.Web+"/metrics")
				time.Sleep(interval)
			}
			mu.Lock()
			defer mu.Unlock()
			calls := lib.Count(fakenvml.Calls) - before
			b.ReportMetric(float64(calls)/float64(8*scrapes), fmt.Sprintf("calls/GPU/scrape@%s", interval))
			b.ReportMetric(float64(len(d.Scrape(b).Values("")))/8, "series/GPU")
		})
	}
	daemons.Wait()
	b.ReportMetric(0, "ns/op")
}
