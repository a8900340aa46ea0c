//go:build linux && cgo && !gpu

package nvidia

import (
	"math"
	"regexp"
	"testing"
	"time"

	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

const mib = fakenvml.MiB

func TestWholeScrape(t *testing.T) {
	r := newRig(t, 2, WithProcessUtilization(func(string) bool { return true }), WithLinkTraffic(true))
	lib.All().Set("field.91", 2)
	lib.GPU(0).SetAll(map[string]int64{
		"fans": 2, "fan.0": 35, "fan.1": 36, "field.7": 21, "field.8": 22, "field.9": 23, "field.10": 24,
		"field.29": 25, "field.30": 26, "field.31": 0,
	})
	lib.GPU(1).Partition(1, fakenvml.Slice{Instance: 2, Name: "3g.40gb", TotalMiB: 40448, UsedMiB: 30000})
	lib.GPU(1).SetAll(map[string]int64{"compute.count": 1, "compute.0.instance": 2})
	WriteFile(r.procfs, "4200001/comm", "a \"quoted\"\\name\n")
	r.scrape()
	lib.RaiseXid(0, 31)
	s := r.await("gpu_xid_events_total gpu=0", 1)
	varying := regexp.MustCompile(`(?m)^((?:gpu_read_duration_seconds|gpu_xid_last_timestamp_seconds)\{.*\}) .*$`)
	Golden(t, "testdata/scrape.txt", varying.ReplaceAllString(string(s), "$1 1"))
}

func TestUnits(t *testing.T) {
	r := newRig(t, 1)
	s := r.scrape()
	s.Want(t, "gpu_throttled_seconds_total reason=sw_power_cap", 2)
	s.Want(t, "gpu_energy_joules_total", 1.5)
	s.Want(t, "gpu_power_watts", 512.345)
	s.Want(t, "gpu_clock_hertz clock=sm", 1.95e9)
	s.Want(t, "gpu_nvlink_bytes_total direction=receive", 360*1024)
	s.Want(t, "gpu_nvlink_throughput_bytes_per_second direction=receive", 3000*mib)
	s.Want(t, "gpu_temperature_margin_limit_celsius limit=shutdown", -8)

	lib.All().Set("field.83", 200) // As after a driver reload.
	r.scrape().Want(t, "gpu_energy_joules_total", 0.2)
}

func TestMarginLimitsSentAsUnsigned(t *testing.T) {
	r := newRig(t, 1)
	lib.All().SetAll(map[string]int64{"field.193.type": 1, "field.194.type": 1, "field.194": -1})
	r.scrape().Want(t, "gpu_temperature_margin_limit_celsius", 1, 0, -8, -1)
}

func TestThrottleCountersFollowTheDriversNumbering(t *testing.T) {
	for version, want := range map[string][]float64{
		"580.105.08": {3}, "590.48.01": {3}, "580.65.06": {7}, "575.57.08": {7}, "570.86.15": nil, "odd": nil,
	} {
		t.Run(version, func(t *testing.T) {
			r := newRig(t, 1)
			lib.Driver().SetText("version", version)
			lib.All().Set("field.251", 7e9) // Both ids answer, as they do in reality.
			s := r.scrape()
			s.Want(t, "gpu_throttled_seconds_total reason=sw_thermal", want...)
			s.Want(t, "gpu_throttled_seconds_total reason=sw_power_cap", 2)
		})
	}
}

func TestGarbageWithSuccess(t *testing.T) {
	r := newRig(t, 1)
	r.scrape()
	lib.GPU(0).SetAll(map[string]int64{
		"temperature.0": 345, "utilization": math.MaxUint32, "utilization.memory": 2619, "field.4": -1, "field.145": 77,
		"field.230": math.MaxUint32,
		"throttle":  -1, "pstate": 32, "clock.2": 405,
	})
	lib.GPU(0).SetFloat("gpm.2", math.NaN())
	s := r.scrape()
	for _, name := range []string{
		"gpu_temperature_celsius", "gpu_utilization_ratio", "gpu_memory_busy_ratio", "gpu_sm_active_ratio",
		"gpu_ecc_errors_total type=uncorrected",
		"gpu_row_remap_failed", "gpu_recovery_action", "gpu_throttled", "gpu_performance_state",
	} {
		s.Want(t, name)
	}
	s.Want(t, "gpu_read_errors_total type=implausible", 5)
	s.Want(t, "gpu_up", 1)
}

func TestFanPastFullSpeed(t *testing.T) {
	r := newRig(t, 1)
	lib.All().Set("fan.0", 110)
	r.scrape().Want(t, "gpu_fan_speed_ratio", 1.1)
}

func TestPCIeRateNeverComesFromTheFieldsThatWrap(t *testing.T) {
	for _, c := range []struct {
		gpm      int64
		sleeping bool
		want     []float64
	}{{1, false, []float64{100 * mib}}, {0, false, nil}, {0, true, []float64{25e9}}} {
		t.Run("", func(t *testing.T) {
			r := newRig(t, 1, WithPCIeThroughput(c.sleeping))
			lib.All().SetAll(map[string]int64{"gpm": c.gpm, "pcie.throughput.0": 25e6})
			for i := range int64(3) {
				lib.All().Set("field.197", 15*25e9*i%(1<<32))
				r.scrape().Want(t, "gpu_pcie_throughput_bytes_per_second direction=transmit", c.want...)
			}
			Equal(t, "use of the call that sleeps", lib.Count("nvmlDeviceGetPcieThroughput") > 0, c.sleeping)
		})
	}
}

func TestReservedMemory(t *testing.T) {
	r := newRig(t, 2)
	lib.All().SetAll(map[string]int64{"memory.total": 81920 * mib, "memory.reserved": 600 * mib, "memory.used": 0})
	lib.GPU(1).Fail("nvmlDeviceGetMemoryInfo_v2", fakenvml.NotSupported)
	s := r.scrape()
	s.Want(t, "gpu_memory_used_bytes", 0, 600*mib)
	s.Want(t, "gpu_memory_free_bytes", 81320*mib, 81320*mib)
	s.Want(t, "gpu_memory_reserved_bytes", 600*mib)

	// A passing failure must not bring in the first version, whose "used" means something else.
	lib.GPU(0).Fail("nvmlDeviceGetMemoryInfo_v2", fakenvml.Unknown)
	r.scrape().Want(t, "gpu_memory_used_bytes gpu=0")
}

func TestGPMFailureLeavesAGap(t *testing.T) {
	for _, function := range []string{"nvmlGpmSampleGet", "nvmlGpmMetricsGet"} {
		for _, code := range []int64{fakenvml.Unknown, fakenvml.NotSupported} {
			t.Run(function, func(t *testing.T) {
				r := newRig(t, 1)
				r.scrape().Want(t, "gpu_sm_active_ratio", 0.85)
				lib.All().Fail(function, code)
				for range 3 {
					r.scrape().Want(t, "gpu_sm_active_ratio")
				}
				lib.All().Heal()
				r.scrape()
				r.scrape().Want(t, "gpu_sm_active_ratio", 0.85)
			})
		}
	}
}

func TestGPMSamplesAreNotTakenTooClose(t *testing.T) {
	r := newRig(t, 1)
	r.scrape()
	before := lib.Count("nvmlGpmSampleGet")
	r.scrapeAfter(100*time.Millisecond).Want(t, "gpu_sm_active_ratio", 0.85)
	Equal(t, "samples", lib.Count("nvmlGpmSampleGet"), before)
}

func TestGPMCanBeLeftAlone(t *testing.T) {
	newRig(t, 1, WithGPM(false)).scrape().Want(t, "gpu_sm_active_ratio")
	Equal(t, "samples", lib.Count("nvmlGpmSampleGet"), 0)
}

func TestUnifiedMemory(t *testing.T) {
	r := newRig(t, 1)
	lib.All().Unset("memory.", "bar1.", "power.", "field.190")
	lib.GPU(0).SetText("pci", "0000000F:01:00.0")
	s := r.scrape()
	s.Want(t, "gpu_up", 1)
	s.Want(t, "gpu_info pci_bus_id=000f:01:00.0", 1)
	s.Want(t, "gpu_memory_total_bytes")
	s.Want(t, "gpu_power_limit_watts")
	s.Want(t, "gpu_power_watts", 512.345)
	s.Want(t, "gpu_read_errors_total", 0, 0, 0)
}

func TestGuestWithOnlyNameMemoryAndClocks(t *testing.T) {
	r := newRig(t, 1)
	lib.All().Fail(fakenvml.Any, fakenvml.NotSupported)
	for _, function := range []string{"GetHandleByIndex_v2", "GetUUID", "GetName", "GetMemoryInfo", "GetClockInfo"} {
		lib.GPU(0).Fail("nvmlDevice"+function, 0)
	}
	lib.Driver().Fail(fakenvml.Any, 0)
	s := r.scrape()
	s.Want(t, "gpu_up", 1)
	s.Want(t, "gpu_memory_total_bytes", 81559*mib)
	s.Want(t, "gpu_xid_watched", 0)
	Equal(t, "readings: 3 of memory, 4 clocks and xid_watched", readingsOf(s, 0), 8)
}

func TestRecoveryAction(t *testing.T) {
	r := newRig(t, 5)
	lib.GPU(0).Set("field.230", 2)
	lib.GPU(1).Set("field.230", 9)
	lib.GPU(2).SetAll(map[string]int64{"field.230": fakenvml.NoField, "field.226": 0, "field.227": 1})
	lib.GPU(3).Fail("nvmlDeviceGetPowerUsage", fakenvml.ResetRequired)
	r.scrape()
	lib.GPU(4).Fail(fakenvml.Any, fakenvml.ResetRequired)
	s := r.scrape()
	for _, want := range []string{
		"gpu=0 action=node_reboot", "gpu=1 action=other", "gpu=2 action=drain_and_reset", "gpu=3 action=gpu_reset",
		"gpu=4 action=gpu_reset",
	} {
		s.Want(t, "gpu_recovery_action "+want, 1)
	}
}

func TestNVLinkTotalsSurviveALinkGoingDown(t *testing.T) {
	r := newRig(t, 1)
	r.scrape().Want(t, "gpu_nvlink_errors_total", 54, 36, 18)
	lib.GPU(0).SetAll(map[string]int64{
		"field.165.4": 0, "field.165.5": 2, "field.163.4": fakenvml.NoField, "field.163.0": 13,
	})
	s := r.scrape()
	s.Want(t, "gpu_nvlink_links", 16, 1, 1, 0) // Active, inactive, sleeping, unusable.
	s.Want(t, "gpu_nvlink_errors_total type=crc", 64)
}

func TestNVLinkOfOtherGenerations(t *testing.T) {
	r := newRig(t, 3)
	lib.All().Unset("field.161", "field.162", "field.163", "field.138", "field.139")
	lib.GPU(0).SetAll(map[string]int64{"field.202": 100, "field.204": 200, "field.215": 1, "field.221": 2})
	lib.GPU(1).SetAll(map[string]int64{"field.38": 5, "field.52": 6, "field.59": 7})
	lib.GPU(2).Set("field.91", 0)
	s := r.scrape()
	s.Want(t, "gpu_nvlink_bytes_total gpu=0", 3600, 1800)
	s.Want(t, "gpu_nvlink_errors_total gpu=0", 18, 36)
	s.Want(t, "gpu_nvlink_errors_total gpu=1", 5, 7, 6)
	s.Want(t, "gpu_nvlink_links gpu=2")
}

func TestSoundGPUWithFewSensorsIsQuiet(t *testing.T) {
	r := newRig(t, 1)
	lib.All().Set("field.82", 0)
	lib.All().Fail("nvmlDeviceGetSramEccErrorStatus", fakenvml.NotSupported)
	for range 30 {
		s := r.scrapeAfter(35 * time.Second)
		s.Want(t, "gpu_ecc_location_errors_total location=sram", 2, 0)
		s.Want(t, "gpu_memory_temperature_celsius")
		s.Want(t, "gpu_read_errors_total", 0, 0, 0)
	}
}

func TestPeersOfBridgedCards(t *testing.T) {
	r := newRig(t, 2)
	lib.All().SetText("peer", "00000000:1B:00.0")
	lib.GPU(0).SetAll(map[string]int64{"field.91": 2, "field.147": 0, "fabric.state": 0})
	r.read(0)
	gpus := r.read(time.Minute).GPUs
	Equal(t, "peer of a bridged card", gpus[0].Readings.NVLink.Links[1].Peer, "0000:1b:00.0")
	Equal(t, "peer on a switch board", gpus[1].Readings.NVLink.Links[1].Peer, "")
	Equal(t, "calls", lib.Count("nvmlDeviceGetNvLinkRemotePciInfo_v2"), 2)
}
