//go:build linux && cgo && !gpu

package nvidia

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// A call of a missing symbol ends the process, so each library here is read by a child.
const childVariable = "GPUTL_TEST_LIBRARY"

func runChild(library string) {
	source := NewSource(WithLibrary(library), WithSysfs(os.DevNull),
		WithProcessUtilization(func(string) bool { return true }), WithPCIeThroughput(true))
	sampler := gpu.NewSampler(source, gpu.WithTimeout(time.Minute))
	sampler.Snapshot()
	time.Sleep(minSampleGap)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector.New(fixed{sampler.Recent(0)}, collector.WithGroup("process", true)))
	for _, family := range Must(registry.Gather()) {
		Must(expfmt.MetricFamilyToText(os.Stdout, family))
	}
	Check(sampler.Close())
}

func scrapeInChild(t *testing.T, library string) Scrape {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"="+library, "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return Scrape(out)
}

func scrapeWithout(t *testing.T, symbols ...string) Scrape {
	l := object.New(t, symbols...)
	l.Driver().Set("gpus", 2)
	l.Events().Set("wait", 1000)
	l.All().SetAll(map[string]int64{"fans": 1, "fan.0": 30})
	l.GPU(1).Partition(1, fakenvml.SevenSlices()[:2]...)
	return scrapeInChild(t, l.Path)
}

var required = []string{"nvmlInit_v2", "nvmlShutdown", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2"}

func TestAnyOneSymbolMayBeMissing(t *testing.T) {
	for _, symbol := range object.Symbols {
		t.Run(symbol, func(t *testing.T) {
			t.Parallel()
			s := scrapeWithout(t, symbol)
			if slices.Contains(required, symbol) {
				s.Want(t, "gpu_driver_error reason=library_not_found", 1)
			} else {
				s.Want(t, "gpu_up", 1, 1)
				s.Want(t, "gpu_read_errors_total type=call", 0, 0)
			}
		})
	}
}

func TestLeastLibrary(t *testing.T) {
	kept := append([]string{"nvmlErrorString", "nvmlDeviceGetUUID"}, required...)
	s := scrapeWithout(t, slices.DeleteFunc(slices.Clone(object.Symbols), func(s string) bool {
		return slices.Contains(kept, s)
	})...)
	s.Want(t, "gpu_driver_up", 1)
	s.Want(t, "gpu_up uuid="+fakenvml.UUID(1), 1)
}

func TestOlderCallsStandIn(t *testing.T) {
	s := scrapeWithout(t, "nvmlDeviceGetFieldValues", "nvmlDeviceGetTemperature",
		"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetSupportedClocksEventReasons",
		"nvmlDeviceGetGpuFabricInfoV", "nvmlDeviceGetSramEccErrorStatus", "nvmlDeviceGetNumFans")
	for selector, want := range map[string][]float64{
		"gpu_temperature_celsius": {60}, "gpu_throttled reason=sw_power_cap": {1},
		"gpu_throttled reason=board_limit": nil,
		"gpu_fabric_state state=completed": {1}, "gpu_fan_speed_ratio": {0.3},
		"gpu_power_limit_watts": {650}, "gpu_energy_joules_total": {1.5}, "gpu_pcie_replays_total": {9},
		"gpu_remapped_rows":    {2, 1},
		"gpu_ecc_errors_total": {7, 0}, "gpu_ecc_lifetime_errors_total": {70, 1},
		"gpu_ecc_location_errors_total": {5, 0, 2, 0},
	} {
		s.Want(t, selector+" gpu=0", want...)
	}
}

func TestLibraryThatCannotBeLoaded(t *testing.T) {
	path := WriteFile(t.TempDir(), "libnvidia-ml.so.1", "text")
	_, err := NewSource(WithLibrary(path)).Discover(t.Context())
	if message := fmt.Sprint(err); !strings.Contains(message, path+": file too short") {
		t.Errorf("the error does not give the loader's reason: %s", message)
	}
}
