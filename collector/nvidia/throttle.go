//go:build linux && cgo

package nvidia

import (
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// planThrottleReasons reads why the clocks are held down. Old drivers have the same calls under other names.
func (d *device) planThrottleReasons() {
	h := d.handle
	// supported has a bit for each reason that this GPU can have. It is 0 if the driver does not say.
	var supported uint64
	current := func(symbol string, read func() (uint64, nvml.Return)) *step {
		return call(everyRead, symbol, func() nvml.Return {
			active, ret := read()
			d.setThrottleReasons(active, supported, ret)
			return ret
		})
	}
	d.details = append(d.details,
		store(once, "nvmlDeviceGetSupportedClocksEventReasons", h.GetSupportedClocksEventReasons, &supported).
			or(store(once, "nvmlDeviceGetSupportedClocksThrottleReasons",
				h.GetSupportedClocksThrottleReasons, &supported)),
		current("nvmlDeviceGetCurrentClocksEventReasons", h.GetCurrentClocksEventReasons).
			or(current("nvmlDeviceGetCurrentClocksThrottleReasons", h.GetCurrentClocksThrottleReasons)),
	)
}

func (d *device) setThrottleReasons(active, supported uint64, ret nvml.Return) {
	// All bits set is the marker for "no value", not every reason at once.
	noValue := uint32(active) == math.MaxUint32
	reason := func(bit uint64) gpu.Flag {
		unsupported := supported != 0 && (supported|active)&bit == 0
		if noValue || unsupported {
			return gpu.Flag{}
		}
		return flag(active&bit != 0, ret)
	}
	d.readings.ClocksIdle = reason(0x1)
	d.readings.Throttled = gpu.Throttle[gpu.Flag]{
		AppClocks:    reason(0x2),
		SWPowerCap:   reason(0x4),
		HWSlowdown:   reason(0x8),
		SyncBoost:    reason(0x10),
		SWThermal:    reason(0x20),
		HWThermal:    reason(0x40),
		HWPowerBrake: reason(0x80),
		Display:      reason(0x100),
		BoardLimit:   reason(0x200),
		Reliability:  reason(0x400),
	}
}

// planThrottleTimes reads for how long each reason has held the clocks down.
func (d *device) planThrottleTimes() {
	b := d.fields
	throttled := &d.readings.ThrottledSeconds
	b.value(everyRead, nvml.FI_DEV_PERF_POLICY_POWER, nano, &throttled.SWPowerCap)
	b.value(everyRead, nvml.FI_DEV_PERF_POLICY_SYNC_BOOST, nano, &throttled.SyncBoost)
	violations := &d.readings.ViolationSeconds
	b.value(every10s, nvml.FI_DEV_PERF_POLICY_THERMAL, nano, &violations.Thermal)
	b.value(every10s, nvml.FI_DEV_PERF_POLICY_BOARD_LIMIT, nano, &violations.BoardLimit)
	b.value(every10s, nvml.FI_DEV_PERF_POLICY_LOW_UTILIZATION, nano, &violations.LowUtilization)
	b.value(every10s, nvml.FI_DEV_PERF_POLICY_RELIABILITY, nano, &violations.Reliability)

	// Driver 580.82 moved three counters from 251 to 269, and put power smoothing in their place.
	// The wrong id would answer with a wrong number.
	var firstID uint32
	switch {
	case d.driver.versionAtLeast(580, 82).Or(false):
		firstID = nvml.FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN
	case d.driver.versionAtLeast(575, 0).Or(false):
		firstID = 251
	default:
		// The version is unknown, or older. An older driver has none of the three counters, and its one thermal counter
		// mixes software and hardware.
		return
	}
	b.value(everyRead, firstID, nano, &throttled.SWThermal)
	b.value(everyRead, firstID+1, nano, &throttled.HWThermal)
	b.value(everyRead, firstID+2, nano, &throttled.HWPowerBrake)
}
