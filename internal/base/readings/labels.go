package readings

import "github.com/gputl/gputl/collector/gpu"

// These are the values of each label, with the field that each stands for.
var (
	clocks = []part[*gpu.Clocks]{
		{"graphics", func(c *gpu.Clocks) value { return c.Graphics }},
		{"sm", func(c *gpu.Clocks) value { return c.SM }},
		{"memory", func(c *gpu.Clocks) value { return c.Memory }},
		{"video", func(c *gpu.Clocks) value { return c.Video }},
	}
	limits = []part[*gpu.ThermalLimits]{
		{"operating", func(l *gpu.ThermalLimits) value { return l.Operating }},
		{"slowdown", func(l *gpu.ThermalLimits) value { return l.Slowdown }},
		{"shutdown", func(l *gpu.ThermalLimits) value { return l.Shutdown }},
		{"memory_operating", func(l *gpu.ThermalLimits) value { return l.MemoryOperating }},
	}
	errorTypes = []part[gpu.ErrorCounts]{
		{"corrected", func(c gpu.ErrorCounts) value { return c.Corrected }},
		{"uncorrected", func(c gpu.ErrorCounts) value { return c.Uncorrected }},
	}
	directions = []part[gpu.Directions]{
		{"transmit", func(d gpu.Directions) value { return d.Transmit }},
		{"receive", func(d gpu.Directions) value { return d.Receive }},
	}
	linkErrors = []part[*gpu.LinkErrors]{
		{"replay", func(e *gpu.LinkErrors) value { return e.Replay }},
		{"recovery", func(e *gpu.LinkErrors) value { return e.Recovery }},
		{"crc", func(e *gpu.LinkErrors) value { return e.CRC }},
		{"symbol", func(e *gpu.LinkErrors) value { return e.Symbol }},
	}
	precisions = []part[*gpu.Activity]{
		{"fp64", func(a *gpu.Activity) value { return a.FP64Ratio }},
		{"fp32", func(a *gpu.Activity) value { return a.FP32Ratio }},
		{"fp16", func(a *gpu.Activity) value { return a.FP16Ratio }},
	}

	linkStates   = []gpu.LinkState{gpu.LinkActive, gpu.LinkSleeping, gpu.LinkInactive, gpu.LinkUnusable}
	fabricStates = []gpu.FabricState{
		gpu.FabricNotStarted, gpu.FabricInProgress, gpu.FabricCompleted, gpu.FabricFailed, gpu.FabricExcluded,
	}
	fabricSummaries = []gpu.FabricHealth{gpu.FabricHealthy, gpu.FabricLimited, gpu.FabricUnhealthy}
	computeModes    = []gpu.ComputeMode{gpu.ComputeDefault, gpu.ComputeExclusiveThread, gpu.ComputeProhibited, gpu.ComputeExclusiveProcess}
	recoveryActions = []gpu.RecoveryAction{
		gpu.RecoveryNone, gpu.RecoveryGPUReset, gpu.RecoveryNodeReboot, gpu.RecoveryDrainP2P, gpu.RecoveryDrainAndReset,
		gpu.RecoveryIMEXDomain, gpu.RecoveryBusReset, gpu.RecoverySystemReboot, gpu.RecoveryOther,
	}
)

func throttleReasons[T any](convert func(T) value) []part[*gpu.Throttle[T]] {
	type throttle = *gpu.Throttle[T]
	return []part[throttle]{
		{"sw_power_cap", func(t throttle) value { return convert(t.SWPowerCap) }},
		{"hw_slowdown", func(t throttle) value { return convert(t.HWSlowdown) }},
		{"sw_thermal", func(t throttle) value { return convert(t.SWThermal) }},
		{"hw_thermal", func(t throttle) value { return convert(t.HWThermal) }},
		{"hw_power_brake", func(t throttle) value { return convert(t.HWPowerBrake) }},
		{"sync_boost", func(t throttle) value { return convert(t.SyncBoost) }},
		{"app_clocks", func(t throttle) value { return convert(t.AppClocks) }},
		{"display", func(t throttle) value { return convert(t.Display) }},
		{"board_limit", func(t throttle) value { return convert(t.BoardLimit) }},
		{"reliability", func(t throttle) value { return convert(t.Reliability) }},
	}
}

func linkCounts() (parts []part[*gpu.NVLink]) {
	for _, state := range linkStates {
		parts = append(parts, part[*gpu.NVLink]{string(state), func(n *gpu.NVLink) value { return n.Count(state) }})
	}
	return parts
}

func fans() (parts []part[[]value]) {
	for i, label := range []string{"0", "1", "2", "3", "4", "5", "6", "7"} {
		parts = append(parts, part[[]value]{label, func(speeds []value) value {
			if i >= len(speeds) {
				return value{}
			}
			return speeds[i]
		}})
	}
	return parts
}

func eccByLocation(name, help string) Family[gpu.Readings] {
	f := Family[gpu.Readings]{Name: name, Help: help, Labels: []string{"location", "type"}}
	for _, location := range []struct {
		label string
		get   func(*gpu.ECC) gpu.ErrorCounts
	}{
		{"l1", func(e *gpu.ECC) gpu.ErrorCounts { return e.L1 }},
		{"l2", func(e *gpu.ECC) gpu.ErrorCounts { return e.L2 }},
		{"dram", func(e *gpu.ECC) gpu.ErrorCounts { return e.DRAM }},
		{"sram", func(e *gpu.ECC) gpu.ErrorCounts { return e.SRAM }},
	} {
		for _, t := range errorTypes {
			f.Series = append(f.Series, Series[gpu.Readings]{[]string{location.label, t.label}, func(r in) value { return t.get(location.get(&r.ECC)) }})
		}
	}
	return f
}

// pcieBandwidth is what a link can carry each way, in bytes a second.
func pcieBandwidth(generation, width value) value {
	// Transfers a second on one lane, times the share that the line code leaves for data.
	laneBits := [...]float64{
		1: 2.5e9 * 8 / 10, 2: 5e9 * 8 / 10,
		3: 8e9 * 128 / 130, 4: 16e9 * 128 / 130, 5: 32e9 * 128 / 130,
		6: 64e9 * 242 / 256, 7: 128e9 * 242 / 256,
	}
	g := int(generation.Or(0))
	if !width.Present() || g < 1 || g >= len(laneBits) {
		return value{}
	}
	return gpu.Some(float64(int64(laneBits[g] / 8 * width.Or(0))))
}
