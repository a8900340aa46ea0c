//go:build linux && cgo && !gpu

package nvidia

import (
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// callsPerScrape counts the calls for each of 8 GPUs over an hour of scrapes,
// with the start, and the waits for events that the hour would hold.
func callsPerScrape(t testing.TB, interval time.Duration) float64 {
	r := newRig(t, 8)
	scrapes := int(time.Hour / interval)
	for range scrapes {
		r.read(interval)
	}
	calls := lib.Count(fakenvml.Calls) - lib.Count("nvmlEventSetWait_v2") + int(time.Hour/eventWait)
	return float64(calls) / float64(8*scrapes)
}

func TestCallsAreFew(t *testing.T) {
	for _, interval := range []time.Duration{5 * time.Second, 15 * time.Second} {
		t.Run(interval.String(), func(t *testing.T) {
			if calls := callsPerScrape(t, interval); calls > 25 {
				t.Errorf("%.1f calls for each GPU in a scrape, want 25 at most; see docs/development.md", calls)
			}
		})
	}
}

func TestSeriesAreFew(t *testing.T) {
	r := newRig(t, 8)
	if n := len(Gather(t, collector.New(fixed{r.read(time.Second)})).Values("")); n > 8*120 {
		t.Errorf("%d series for 8 GPUs, want 120 each at most", n)
	}
}

func TestReadingsAreNoOlderThanPromised(t *testing.T) {
	r := newRig(t, 1)
	r.scrapeAfter(0)
	lib.All().SetAll(map[string]int64{
		"field.3": 8, "sram.0": 3, "throttle": 0x80, "field.190": 500000,
		"pcie.width": 4, "field.144": 1, "field.165.0": 0, "fabric.health": 2,
		"persistence": 0, "bar1.used": 0,
	})
	s := r.scrapeAfter(time.Second)
	s.Want(t, "gpu_ecc_location_errors_total location=sram type=corrected", 3)
	s.Want(t, "gpu_throttled reason=hw_power_brake", 1)
	s.Want(t, "gpu_power_limit_watts", 500)
	lib.All().Set("sram.threshold", 1)
	s = r.scrapeAfter(10 * time.Second)
	s.Want(t, "gpu_ecc_sram_threshold_exceeded", 1)
	s.Want(t, "gpu_pcie_width", 4)
	s.Want(t, "gpu_row_remap_pending", 1)
	s.Want(t, "gpu_nvlink_links state=active", 17)
	s.Want(t, "gpu_fabric_health summary=unhealthy", 1)
	s = r.scrapeAfter(49 * time.Second)
	s.Want(t, "gpu_persistence_mode", 0)
	s.Want(t, "gpu_bar1_used_bytes", 0)
	Equal(t, "reads of a static fact", lib.Count("nvmlDeviceGetMaxPcieLinkWidth"), 1)
}

func TestUnsupportedCallIsProbedRarely(t *testing.T) {
	r := newRig(t, 1)
	lib.All().Unset("margin")
	for range 39 {
		r.read(15 * time.Second)
	}
	Equal(t, "calls in under 10 minutes", lib.Count("nvmlDeviceGetMarginTemperature"), 1)
	lib.All().Set("margin", 20)
	r.scrape().Want(t, "gpu_temperature_margin_celsius", 20)
}

func TestHeapStaysFlatAtLength(t *testing.T) {
	r := newRig(t, 1)
	lib.All().Set("field.91", 0)
	heapAfter := func(from, to int64) int64 {
		for i := from; i < to; i++ {
			lib.All().Set("compute.shift", 2*i)
			switch i % 500 {
			case 0:
				lib.GPU(0).Set("mig", 0)
			case 490, 495:
				lib.GPU(0).Partition(i, fakenvml.SevenSlices()[i%7])
			}
			r.read(time.Second)
		}
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(0, 1000)
	// A leak of only 8 bytes in each read would be three times this.
	if grown := heapAfter(1000, int64(Length(100_000))) - before; grown > 256<<10 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	Equal(t, "samples for the GPU and its slice", lib.Count(fakenvml.Samples), 4)
}

// always reads the GPUs for every scrape, as if each came interval after the last.
type always struct {
	*rig
	interval time.Duration
}

func (a always) Snapshot() *gpu.Snapshot { return a.read(a.interval) }

// BenchmarkScrape scrapes 8 H100s over HTTP, with all that is due after 15 s.
func BenchmarkScrape(b *testing.B) {
	for _, delay := range []time.Duration{0, time.Millisecond} {
		b.Run("call="+delay.String(), func(b *testing.B) {
			r := newRig(b, 8)
			registry := prometheus.NewRegistry()
			registry.MustRegister(collector.New(always{r, 15 * time.Second}))
			server := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
			defer server.Close()
			_, body := Get(b, server.URL)
			lib.All().Delay(fakenvml.Any, delay)
			for b.Loop() {
				Get(b, server.URL)
			}
			b.ReportMetric(b.Elapsed().Seconds()*1e3/float64(b.N), "ms/scrape")
			b.ReportMetric(float64(len(Scrape(body).Values("")))/8, "series/GPU")
		})
	}
}

func BenchmarkCalls(b *testing.B) {
	for _, interval := range []time.Duration{time.Second, 15 * time.Second} {
		b.Run("interval="+interval.String(), func(b *testing.B) {
			// The count is exact, so one pass does.
			b.ReportMetric(callsPerScrape(b, interval), "calls/GPU/scrape")
			b.ReportMetric(0, "ns/op")
		})
	}
}
