package health_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/kmsg"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/health"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// watched starts 8 simulated GPUs on the real clock, with a state file and a log file that is followed.
func watched(b *testing.B) (sampler *gpu.Sampler, m *health.Monitor, log string) {
	dir := b.TempDir()
	log = WriteFile(dir, "kmsg", "")
	sampler = gpu.NewSampler(Must(sim.NewSource()))
	m = Must(health.NewMonitor(sampler, health.WithStateFile(filepath.Join(dir, "health.json"))))
	b.Cleanup(func() {
		Check(m.Close())
		Check(sampler.Close())
	})
	sampler.Watch(kmsg.Follow(log))
	m.Refresh()
	time.Sleep(100 * time.Millisecond)
	return sampler, m, log
}

func record(code int) string {
	return fmt.Sprintf("4,1,1,-;NVRM: Xid (PCI:0000:18:00): %d, pid=41, name=train, Ch 00000008\n", code)
}

func reportTimes(b *testing.B, name string, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1e3, "median-ms/"+name)
	b.ReportMetric(times[len(times)-1].Seconds()*1e3, "worst-ms/"+name)
	b.ReportMetric(0, "ns/op")
}

// BenchmarkLineToVerdict includes the write of the state file, which comes before the verdict shows.
func BenchmarkLineToVerdict(b *testing.B) {
	_, m, log := watched(b)
	var times []time.Duration
	for i := range 100 {
		started := time.Now()
		Append(log, record(79))
		for m.Report().Node.State != health.Unhealthy {
			time.Sleep(200 * time.Microsecond)
		}
		times = append(times, time.Since(started))
		Must(m.Clear("0"))
		time.Sleep(time.Duration(i%40) * time.Millisecond)
	}
	reportTimes(b, "verdict", times)
}

// BenchmarkStorm scrapes four times a second for 10 s, while Xids are logged.
func BenchmarkStorm(b *testing.B) {
	for _, rate := range []int{0, 10_000} {
		b.Run(fmt.Sprint("xids=", rate), func(b *testing.B) {
			sampler, m, log := watched(b)
			registry := prometheus.NewRegistry()
			registry.MustRegister(collector.New(sampler), m)
			burst := strings.Repeat(record(45)+record(119), rate/200)
			var times []time.Duration
			var early int64
			started, tick := time.Now(), time.NewTicker(10*time.Millisecond)
			defer tick.Stop()
			for i := range 1000 {
				<-tick.C
				Append(log, burst)
				if i%25 == 0 {
					began := time.Now()
					Must(registry.Gather())
					times = append(times, time.Since(began))
				}
				if i == 100 {
					early = heap()
				}
			}
			time.Sleep(100 * time.Millisecond)
			var counted uint64
			for _, x := range sampler.Recent(0).GPUs[0].Xids {
				counted += x.Count
			}
			Equal(b, "Xids counted", counted, uint64(10*rate))
			b.ReportMetric(float64(counted)/time.Since(started).Seconds(), "xids/s")
			b.ReportMetric(float64(heap()-early)/1024, "heap-growth-KiB")
			reportTimes(b, "scrape", times)
		})
	}
}
