package readings

import (
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
)

// These are the values of each label, with the field that each stands for.
var (
	clocks = []labelValue[*gpu.Clocks]{
		{name: "graphics", get: func(c *gpu.Clocks) gpu.Value { return c.Graphics }},
		{name: "sm", get: func(c *gpu.Clocks) gpu.Value { return c.SM }},
		{name: "memory", get: func(c *gpu.Clocks) gpu.Value { return c.Memory }},
		{name: "video", get: func(c *gpu.Clocks) gpu.Value { return c.Video }},
	}
	limits = []labelValue[*gpu.ThermalLimits]{
		{name: "operating", get: func(l *gpu.ThermalLimits) gpu.Value { return l.Operating }},
		{name: "slowdown", get: func(l *gpu.ThermalLimits) gpu.Value { return l.Slowdown }},
		{name: "shutdown", get: func(l *gpu.ThermalLimits) gpu.Value { return l.Shutdown }},
		{name: "memory_operating", get: func(l *gpu.ThermalLimits) gpu.Value { return l.MemoryOperating }},
	}
	errorTypes = []labelValue[gpu.ErrorCounts]{
		{name: "corrected", get: func(c gpu.ErrorCounts) gpu.Value { return c.Corrected }},
		{name: "uncorrected", get: func(c gpu.ErrorCounts) gpu.Value { return c.Uncorrected }},
	}
	directions = []labelValue[gpu.Directions]{
		{name: "transmit", get: func(d gpu.Directions) gpu.Value { return d.Transmit }},
		{name: "receive", get: func(d gpu.Directions) gpu.Value { return d.Receive }},
	}
	linkErrors = []labelValue[*gpu.LinkErrors]{
		{name: "replay", get: func(e *gpu.LinkErrors) gpu.Value { return e.Replay }},
		{name: "recovery", get: func(e *gpu.LinkErrors) gpu.Value { return e.Recovery }},
		{name: "crc", get: func(e *gpu.LinkErrors) gpu.Value { return e.CRC }},
		{name: "symbol", get: func(e *gpu.LinkErrors) gpu.Value { return e.Symbol }},
	}
	precisions = []labelValue[*gpu.Activity]{
		{name: "fp64", get: func(a *gpu.Activity) gpu.Value { return a.FP64Ratio }},
		{name: "fp32", get: func(a *gpu.Activity) gpu.Value { return a.FP32Ratio }},
		{name: "fp16", get: func(a *gpu.Activity) gpu.Value { return a.FP16Ratio }},
	}

	linkStates   = []gpu.LinkState{gpu.LinkActive, gpu.LinkSleeping, gpu.LinkInactive, gpu.LinkUnusable}
	fabricStates = []gpu.FabricState{
		gpu.FabricNotStarted, gpu.FabricInProgress, gpu.FabricCompleted, gpu.FabricFailed, gpu.FabricExcluded,
	}
	fabricSummaries = []gpu.FabricHealth{gpu.FabricHealthy, gpu.FabricLimited, gpu.FabricUnhealthy}
	computeModes    = []gpu.ComputeMode{
		gpu.ComputeDefault, gpu.ComputeExclusiveThread, gpu.ComputeProhibited, gpu.ComputeExclusiveProcess,
	}
	recoveryActions = []gpu.RecoveryAction{
		gpu.RecoveryNone, gpu.RecoveryGPUReset, gpu.RecoveryNodeReboot, gpu.RecoveryDrainP2P,
		gpu.RecoveryDrainAndReset, gpu.RecoveryIMEXDomain, gpu.RecoveryBusReset,
		gpu.RecoverySystemReboot, gpu.RecoveryOther,
	}
)

// throttleReasons serves both the flags and the times of throttling. convert turns either into a number.
func throttleReasons[T any](convert func(T) gpu.Value) []labelValue[*gpu.Throttle[T]] {
	type throttle = *gpu.Throttle[T]
	return []labelValue[throttle]{
		{name: "sw_power_cap", get: func(t throttle) gpu.Value { return convert(t.SWPowerCap) }},
		{name: "hw_slowdown", get: func(t throttle) gpu.Value { return convert(t.HWSlowdown) }},
		{name: "sw_thermal", get: func(t throttle) gpu.Value { return convert(t.SWThermal) }},
		{name: "hw_thermal", get: func(t throttle) gpu.Value { return convert(t.HWThermal) }},
		{name: "hw_power_brake", get: func(t throttle) gpu.Value { return convert(t.HWPowerBrake) }},
		{name: "sync_boost", get: func(t throttle) gpu.Value { return convert(t.SyncBoost) }},
		{name: "app_clocks", get: func(t throttle) gpu.Value { return convert(t.AppClocks) }},
		{name: "display", get: func(t throttle) gpu.Value { return convert(t.Display) }},
		{name: "board_limit", get: func(t throttle) gpu.Value { return convert(t.BoardLimit) }},
		{name: "reliability", get: func(t throttle) gpu.Value { return convert(t.Reliability) }},
	}
}

func linkCounts() []labelValue[*gpu.NVLink] {
	var values []labelValue[*gpu.NVLink]
	for _, state := range linkStates {
		count := func(n *gpu.NVLink) gpu.Value { return n.Count(state) }
		values = append(values, labelValue[*gpu.NVLink]{name: string(state), get: count})
	}
	return values
}

// maxFans is how many fans of one GPU are exported.
const maxFans = 8

func fans() []labelValue[[]gpu.Value] {
	var values []labelValue[[]gpu.Value]
	for fan := range maxFans {
		speed := func(speeds []gpu.Value) gpu.Value {
			if fan >= len(speeds) {
				return gpu.Value{}
			}
			return speeds[fan]
		}
		values = append(values, labelValue[[]gpu.Value]{name: strconv.Itoa(fan), get: speed})
	}
	return values
}

// eccByLocation makes the one family that has two labels.
func eccByLocation(name, help string) Family[gpu.Readings] {
	locations := []struct {
		name string
		get  func(*gpu.ECC) gpu.ErrorCounts
	}{
		{name: "l1", get: func(e *gpu.ECC) gpu.ErrorCounts { return e.L1 }},
		{name: "l2", get: func(e *gpu.ECC) gpu.ErrorCounts { return e.L2 }},
		{name: "dram", get: func(e *gpu.ECC) gpu.ErrorCounts { return e.DRAM }},
		{name: "sram", get: func(e *gpu.ECC) gpu.ErrorCounts { return e.SRAM }},
	}
	f := Family[gpu.Readings]{Name: name, Help: help, Labels: []string{"location", "type"}}
	for _, location := range locations {
		for _, errorType := range errorTypes {
			f.Series = append(f.Series, Series[gpu.Readings]{
				LabelValues: []string{location.name, errorType.name},
				Get:         func(r *gpu.Readings) gpu.Value { return errorType.get(location.get(&r.ECC)) },
			})
		}
	}
	return f
}
