//go:build linux && cgo

package nvidia

import (
	"cmp"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// planFields lists the readings that come in the batch, and the calls that
// stand in for them on older drivers, or while another GPU blocks the gate.
func (d *device) planFields() {
	d.fields = &batch{}
	b, h, r := d.fields, d.handle, &d.r

	b.add(live, nvml.FI_DEV_MEMORY_TEMP, plain, func(v gpu.Value) {
		if r.MemoryTemperatureCelsius = v; v.Or(1) == 0 { // The board has no such sensor.
			r.MemoryTemperatureCelsius = gpu.Value{}
		}
	})
	b.value(once, nvml.FI_DEV_TEMPERATURE_GPU_MAX_TLIMIT, plain, &r.MarginLimits.Operating)
	b.value(once, nvml.FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT, plain, &r.MarginLimits.Slowdown)
	b.value(once, nvml.FI_DEV_TEMPERATURE_SHUTDOWN_TLIMIT, plain, &r.MarginLimits.Shutdown)
	b.value(once, nvml.FI_DEV_TEMPERATURE_MEM_MAX_TLIMIT, plain, &r.MarginLimits.MemoryOperating)
	d.standIn(b.value(live, nvml.FI_DEV_POWER_CURRENT_LIMIT, milli, &r.PowerLimitWatts),
		scalar(live, "nvmlDeviceGetEnforcedPowerLimit", h.GetEnforcedPowerLimit, milli, &r.PowerLimitWatts))
	d.standIn(b.value(live, nvml.FI_DEV_TOTAL_ENERGY_CONSUMPTION, milli, &r.EnergyJoules),
		scalar(live, "nvmlDeviceGetTotalEnergyConsumption", h.GetTotalEnergyConsumption, milli, &r.EnergyJoules))
	d.standIn(b.value(live, nvml.FI_DEV_PCIE_REPLAY_COUNTER, plain, &r.PCIe.Replays),
		scalar(recent, "nvmlDeviceGetPcieReplayCounter", h.GetPcieReplayCounter, plain, &r.PCIe.Replays))

	d.planThrottleTimes()
	d.planECC()
	d.planRepairs()
	d.planRecovery()
}

// standIn has a step run while a field fails.
func (d *device) standIn(f *field, s *step) { d.standIns = append(d.standIns, s.onlyIf(f.failed)) }

func (d *device) planThrottleTimes() {
	b, t := d.fields, &d.r.ThrottledSeconds
	b.value(live, nvml.FI_DEV_PERF_POLICY_POWER, nano, &t.SWPowerCap)
	b.value(live, nvml.FI_DEV_PERF_POLICY_SYNC_BOOST, nano, &t.SyncBoost)
	v := &d.r.ViolationSeconds
	b.value(recent, nvml.FI_DEV_PERF_POLICY_THERMAL, nano, &v.Thermal)
	b.value(recent, nvml.FI_DEV_PERF_POLICY_BOARD_LIMIT, nano, &v.BoardLimit)
	b.value(recent, nvml.FI_DEV_PERF_POLICY_LOW_UTILIZATION, nano, &v.LowUtilization)
	b.value(recent, nvml.FI_DEV_PERF_POLICY_RELIABILITY, nano, &v.Reliability)

	// Driver 580.82 moved three counters from 251 to 269, and put power
	// smoothing in their place. The wrong id would answer with a wrong number.
	var id uint32
	switch renumbered, known := d.driver.versionAtLeast(580, 82).Get(); {
	case !known:
		return
	case renumbered:
		id = nvml.FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN
	case d.driver.versionAtLeast(575, 0).Or(false):
		id = 251
	default:
		// These drivers have none of the three, and their one thermal counter mixes software and hardware.
		return
	}
	b.value(live, id, nano, &t.SWThermal)
	b.value(live, id+1, nano, &t.HWThermal)
	b.value(live, id+2, nano, &t.HWPowerBrake)
}

func (d *device) planECC() {
	b, h, ecc := d.fields, d.handle, &d.r.ECC
	d.standIn(b.flag(seldom, nvml.FI_DEV_ECC_CURRENT, &ecc.Enabled),
		enabled(seldom, "nvmlDeviceGetEccMode", first(h.GetEccMode), &ecc.Enabled))

	type counter func(nvml.MemoryErrorType) (uint64, nvml.Return)
	// Each pair of fields has the corrected count first.
	pair := func(id uint32, every time.Duration, symbol string, f counter, into *gpu.ErrorCounts) {
		d.standIn(b.value(live, id, plain, &into.Corrected),
			scalar(every, symbol, with(f, nvml.MEMORY_ERROR_TYPE_CORRECTED), plain, &into.Corrected))
		d.standIn(b.value(live, id+1, plain, &into.Uncorrected),
			scalar(every, symbol, with(f, nvml.MEMORY_ERROR_TYPE_UNCORRECTED), plain, &into.Uncorrected))
	}
	total := func(span nvml.EccCounterType) counter {
		return func(t nvml.MemoryErrorType) (uint64, nvml.Return) { return h.GetTotalEccErrors(t, span) }
	}
	at := func(location nvml.MemoryLocation) counter {
		return func(t nvml.MemoryErrorType) (uint64, nvml.Return) {
			return h.GetMemoryErrorCounter(t, nvml.VOLATILE_ECC, location)
		}
	}
	const byTotal, byLocation = "nvmlDeviceGetTotalEccErrors", "nvmlDeviceGetMemoryErrorCounter"
	pair(nvml.FI_DEV_ECC_SBE_VOL_TOTAL, live, byTotal, total(nvml.VOLATILE_ECC), &ecc.Total)
	pair(nvml.FI_DEV_ECC_SBE_AGG_TOTAL, seldom, byTotal, total(nvml.AGGREGATE_ECC), &ecc.Lifetime)
	pair(nvml.FI_DEV_ECC_SBE_VOL_L1, seldom, byLocation, at(nvml.MEMORY_LOCATION_L1_CACHE), &ecc.L1)
	pair(nvml.FI_DEV_ECC_SBE_VOL_L2, seldom, byLocation, at(nvml.MEMORY_LOCATION_L2_CACHE), &ecc.L2)
	pair(nvml.FI_DEV_ECC_SBE_VOL_DEV, seldom, byLocation, at(nvml.MEMORY_LOCATION_DRAM), &ecc.DRAM)

	// SRAM has no fields.
	status := call(recent, "nvmlDeviceGetSramEccErrorStatus", func() nvml.Return {
		s, ret := h.GetSramEccErrorStatus()
		if ret != nvml.SUCCESS && !ecc.SRAMThresholdExceeded.Present() {
			return ret // The counts are those of the calls below.
		}
		ecc.SRAM = gpu.ErrorCounts{Corrected: number(s.VolatileCor, ret, plain), Uncorrected: number(s.VolatileUncParity+s.VolatileUncSecDed, ret, plain)}
		ecc.SRAMThresholdExceeded = isOn(number(s.BThresholdExceeded, ret, plain))
		return ret
	})
	sram := func(t nvml.MemoryErrorType, into *gpu.Value) *step {
		return scalar(seldom, byLocation, with(at(nvml.MEMORY_LOCATION_SRAM), t), plain, into).onlyIf(func() bool { return !status.ok() })
	}
	d.standIns = append(d.standIns, status,
		sram(nvml.MEMORY_ERROR_TYPE_CORRECTED, &ecc.SRAM.Corrected),
		sram(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, &ecc.SRAM.Uncorrected))
}

func (d *device) planRepairs() {
	b, h, rows, pages := d.fields, d.handle, &d.r.RemappedRows, &d.r.RetiredPages

	b.value(recent, nvml.FI_DEV_REMAPPED_COR, plain, &rows.Rows.Corrected)
	b.value(recent, nvml.FI_DEV_REMAPPED_UNC, plain, &rows.Rows.Uncorrected)
	b.flag(recent, nvml.FI_DEV_REMAPPED_FAILURE, &rows.Failed)
	d.standIn(b.flag(recent, nvml.FI_DEV_REMAPPED_PENDING, &rows.Pending),
		store(recent, "nvmlDeviceGetRemappedRows", func() (gpu.RemappedRows, nvml.Return) {
			corrected, uncorrected, pending, failed, ret := h.GetRemappedRows()
			counts := gpu.ErrorCounts{Corrected: number(corrected, ret, plain), Uncorrected: number(uncorrected, ret, plain)}
			return gpu.RemappedRows{Rows: counts, Pending: gpu.Some(pending), Failed: gpu.Some(failed)}, ret
		}, rows))

	b.value(recent, nvml.FI_DEV_RETIRED_SBE, plain, &pages.Pages.Corrected)
	b.value(recent, nvml.FI_DEV_RETIRED_DBE, plain, &pages.Pages.Uncorrected)
	d.standIn(b.flag(recent, nvml.FI_DEV_RETIRED_PENDING, &pages.Pending),
		enabled(recent, "nvmlDeviceGetRetiredPagesPendingStatus", h.GetRetiredPagesPendingStatus, &pages.Pending))
}

func (d *device) planRecovery() {
	var action gpu.Value
	// Older drivers have two flags in place of the action.
	var reset, drain gpu.Value
	update := func(into *gpu.Value) func(gpu.Value) {
		return func(v gpu.Value) {
			*into = v
			d.r.RecoveryAction = recoveryAction(action, isOn(reset), isOn(drain))
		}
	}
	d.fields.add(live, nvml.FI_DEV_GET_GPU_RECOVERY_ACTION, plain, update(&action))
	d.fields.add(live, nvml.FI_DEV_RESET_STATUS, plain, update(&reset))
	d.fields.add(live, nvml.FI_DEV_DRAIN_AND_RESET_STATUS, plain, update(&drain))
}

func recoveryAction(action gpu.Value, reset, drain gpu.Flag) gpu.RecoveryAction {
	// A code far past the known ones is garbage rather than a new action.
	const highestBelievable = 32
	switch code, ok := action.Get(); {
	case ok && code >= 0 && code <= highestBelievable:
		return cmp.Or(gpu.RecoveryActionOf(int(code)), gpu.RecoveryOther)
	case reset.Or(false):
		return gpu.RecoveryGPUReset
	case drain.Or(false):
		return gpu.RecoveryDrainAndReset
	case reset.Present():
		return gpu.RecoveryNone
	}
	return ""
}
