//go:build linux && cgo

package nvidia

import (
	"cmp"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// planFields lists the readings that come in one batch. Some have a single call as their fallback, for older drivers,
// and for the time in which another GPU is stuck in an exclusive call.
func (d *device) planFields() {
	d.fields = &batch{}
	b := d.fields
	h := d.handle
	r := &d.readings

	b.add(everyRead, nvml.FI_DEV_MEMORY_TEMP, plain, func(v gpu.Value) {
		if v == gpu.Some(0.0) { // The board has no such sensor.
			v = gpu.Value{}
		}
		r.MemoryTemperatureCelsius = v
	})
	b.value(once, nvml.FI_DEV_TEMPERATURE_GPU_MAX_TLIMIT, plain, &r.MarginLimits.Operating)
	b.value(once, nvml.FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT, plain, &r.MarginLimits.Slowdown)
	b.value(once, nvml.FI_DEV_TEMPERATURE_SHUTDOWN_TLIMIT, plain, &r.MarginLimits.Shutdown)
	b.value(once, nvml.FI_DEV_TEMPERATURE_MEM_MAX_TLIMIT, plain, &r.MarginLimits.MemoryOperating)
	d.addFallback(b.value(everyRead, nvml.FI_DEV_POWER_CURRENT_LIMIT, milli, &r.PowerLimitWatts),
		scalar(everyRead, "nvmlDeviceGetEnforcedPowerLimit", h.GetEnforcedPowerLimit, milli, &r.PowerLimitWatts))
	d.addFallback(b.value(everyRead, nvml.FI_DEV_TOTAL_ENERGY_CONSUMPTION, milli, &r.EnergyJoules),
		scalar(everyRead, "nvmlDeviceGetTotalEnergyConsumption", h.GetTotalEnergyConsumption, milli, &r.EnergyJoules))
	d.addFallback(b.value(everyRead, nvml.FI_DEV_PCIE_REPLAY_COUNTER, plain, &r.PCIe.Replays),
		scalar(every10s, "nvmlDeviceGetPcieReplayCounter", h.GetPcieReplayCounter, plain, &r.PCIe.Replays))

	d.planThrottleTimes()
	d.planECC()
	d.planRepairs()
	d.planRecovery()
}

// addFallback has a step run for as long as a field fails.
func (d *device) addFallback(f *field, s *step) {
	d.fallbacks = append(d.fallbacks, s.onlyIf(f.failed))
}

func (d *device) planRecovery() {
	var action gpu.Value
	// Older drivers have two flags in place of the action.
	var reset, drain gpu.Value
	update := func(into *gpu.Value) func(gpu.Value) {
		return func(v gpu.Value) {
			*into = v
			d.readings.RecoveryAction = recoveryAction(action, isOn(reset), isOn(drain))
		}
	}
	d.fields.add(everyRead, nvml.FI_DEV_GET_GPU_RECOVERY_ACTION, plain, update(&action))
	d.fields.add(everyRead, nvml.FI_DEV_RESET_STATUS, plain, update(&reset))
	d.fields.add(everyRead, nvml.FI_DEV_DRAIN_AND_RESET_STATUS, plain, update(&drain))
}

func recoveryAction(action gpu.Value, reset, drain gpu.Flag) gpu.RecoveryAction {
	// A code far past the known ones is garbage rather than a new action.
	const highestBelievable = 32
	code, ok := action.Get()
	switch {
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
