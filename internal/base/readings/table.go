package readings

import "github.com/gputl/gputl/collector/gpu"

type (
	in    = *gpu.Readings
	value = gpu.Value
)

// A Group is the families that are switched on and off together.
type Group struct {
	Name, Help string
	Families   []Family[gpu.Readings]
}

func group(name, help string, families ...Family[gpu.Readings]) Group {
	return Group{name, help, families}
}

// Groups holds the readings of a whole GPU.
var Groups = []Group{
	group("use", "utilisation and the number of processes",
		one("gpu_utilization_ratio", "Share of time in which a kernel ran.", func(r in) value { return r.UtilizationRatio }),
		one("gpu_memory_busy_ratio", "Share of time in which memory was read or written.", func(r in) value { return r.MemoryBusyRatio }),
		one("gpu_encoder_utilization_ratio", "Utilisation of the video encoder.", func(r in) value { return r.EncoderUtilizationRatio }),
		one("gpu_decoder_utilization_ratio", "Utilisation of the video decoder.", func(r in) value { return r.DecoderUtilizationRatio }),
		one("gpu_processes", "Processes that have the GPU open for compute or graphics.", processCount),
	),
	group("activity", "SM, tensor and DRAM activity, on Hopper and later",
		activity("gpu_", func(r in) *gpu.Activity { return &r.Activity })...,
	),
	group("memory", "device memory and BAR1",
		one("gpu_memory_total_bytes", "Size of device memory.", func(r in) value { return r.Memory.TotalBytes }),
		one("gpu_memory_used_bytes", "Device memory in use. Where no reserved figure is given, that is included.", func(r in) value { return r.Memory.UsedBytes }),
		one("gpu_memory_free_bytes", "Device memory that can be allocated.", func(r in) value { return r.Memory.FreeBytes }),
		one("gpu_memory_reserved_bytes", "Device memory that the driver keeps for itself.", func(r in) value { return r.Memory.ReservedBytes }),
		one("gpu_bar1_total_bytes", "Size of the window through which the host maps device memory.", func(r in) value { return r.BAR1.TotalBytes }),
		one("gpu_bar1_used_bytes", "Part of the BAR1 window that is mapped.", func(r in) value { return r.BAR1.UsedBytes }),
	),
	group("thermal", "temperatures, their limits, and fans",
		one("gpu_temperature_celsius", "Temperature of the core.", func(r in) value { return r.TemperatureCelsius }),
		one("gpu_memory_temperature_celsius", "Temperature of the memory.", func(r in) value { return r.MemoryTemperatureCelsius }),
		one("gpu_temperature_margin_celsius", "Degrees left before the GPU slows itself down (T.Limit).", func(r in) value { return r.TemperatureMarginCelsius }),
		by("limit", limits, "gpu_temperature_limit_celsius", "Temperature at which a limit is reached.", func(r in) *gpu.ThermalLimits { return &r.TemperatureLimits }),
		by("limit", limits, "gpu_temperature_margin_limit_celsius", "Margin at which a limit is reached.", func(r in) *gpu.ThermalLimits { return &r.MarginLimits }),
		by("fan", fans(), "gpu_fan_speed_ratio", "Intended speed of a fan. It may pass 1, and does not show a blocked fan.", func(r in) []value { return r.FanSpeedRatios }),
	),
	group("power", "power, its limits, and energy",
		one("gpu_power_watts", "Power draw.", func(r in) value { return r.PowerWatts }),
		one("gpu_power_limit_watts", "Power limit that is enforced.", func(r in) value { return r.PowerLimitWatts }),
		one("gpu_power_default_limit_watts", "Power limit with which the GPU starts.", func(r in) value { return r.PowerDefaultLimitWatts }),
		one("gpu_power_min_limit_watts", "Lowest power limit that can be set.", func(r in) value { return r.PowerMinLimitWatts }),
		one("gpu_power_max_limit_watts", "Highest power limit that can be set.", func(r in) value { return r.PowerMaxLimitWatts }),
		one("gpu_energy_joules_total", "Energy used since the driver was loaded.", func(r in) value { return r.EnergyJoules }),
	),
	group("clocks", "clocks, performance state and throttling",
		by("clock", clocks, "gpu_clock_hertz", "Speed of a clock.", func(r in) *gpu.Clocks { return &r.ClockHertz }),
		by("clock", clocks, "gpu_clock_max_hertz", "Highest speed of a clock.", func(r in) *gpu.Clocks { return &r.ClockMaxHertz }),
		one("gpu_performance_state", "P-state, from 0 (fastest) to 15.", func(r in) value { return r.PerformanceState }),
		by("reason", throttleReasons(number), "gpu_throttled", "Whether clocks are held down for a reason.", func(r in) *gpu.Throttle[gpu.Flag] { return &r.Throttled }),
		by("reason", throttleReasons(func(v value) value { return v }), "gpu_throttled_seconds_total", "Time for which clocks were held down for a reason.", func(r in) *gpu.Throttle[value] { return &r.ThrottledSeconds }),
	),
	group("errors", "ECC, memory repairs and the driver's recovery action",
		flag("gpu_xid_watched", "Whether the driver reports this GPU's Xids as they happen.", func(r in) gpu.Flag { return r.XidWatched }),
		oneOf("action", recoveryActions, "gpu_recovery_action", "What the driver says the GPU needs, in the label.", func(r in) gpu.RecoveryAction { return r.RecoveryAction }),
		flag("gpu_ecc_enabled", "Whether ECC is on.", func(r in) gpu.Flag { return r.ECC.Enabled }),
		by("type", errorTypes, "gpu_ecc_errors_total", "ECC errors since the driver was loaded.", func(r in) gpu.ErrorCounts { return r.ECC.Total }),
		by("type", errorTypes, "gpu_ecc_lifetime_errors_total", "ECC errors in the life of the GPU.", func(r in) gpu.ErrorCounts { return r.ECC.Lifetime }),
		eccByLocation("gpu_ecc_location_errors_total", "ECC errors since the driver was loaded, by where they were."),
		flag("gpu_ecc_sram_threshold_exceeded", "Whether SRAM errors have passed NVIDIA's threshold for replacement.", func(r in) gpu.Flag { return r.ECC.SRAMThresholdExceeded }),
		by("cause", errorTypes, "gpu_remapped_rows", "Memory rows replaced by spares, by the kind of error that caused it.", func(r in) gpu.ErrorCounts { return r.RemappedRows.Rows }),
		flag("gpu_row_remap_pending", "Whether a row waits for a reset to be remapped.", func(r in) gpu.Flag { return r.RemappedRows.Pending }),
		flag("gpu_row_remap_failed", "Whether a row could ever not be remapped.", func(r in) gpu.Flag { return r.RemappedRows.Failed }),
		by("cause", errorTypes, "gpu_retired_pages", "Memory pages given up, by the kind of error that caused it.", func(r in) gpu.ErrorCounts { return r.RetiredPages.Pages }),
		flag("gpu_page_retirement_pending", "Whether a page waits for a reset to be retired.", func(r in) gpu.Flag { return r.RetiredPages.Pending }),
		flag("gpu_inforom_corrupt", "1 if the infoROM, the flash memory with the GPU's ECC and repair records, is corrupt.",
			func(r in) gpu.Flag { return r.InfoROMCorrupt }),
	),
	group("pcie", "the link to the host",
		one("gpu_pcie_generation", "PCIe generation in use. It drops at idle.", func(r in) value { return r.PCIe.Generation }),
		one("gpu_pcie_max_generation", "Highest PCIe generation that GPU and slot share.", func(r in) value { return r.PCIe.MaxGeneration }),
		one("gpu_pcie_width", "PCIe lanes in use.", func(r in) value { return r.PCIe.Width }),
		one("gpu_pcie_max_width", "Most PCIe lanes that the driver reports as possible.", func(r in) value { return r.PCIe.MaxWidth }),
		one("gpu_pcie_bandwidth_bytes_per_second", "What the link can carry each way at its present generation and width.", func(r in) value { return pcieBandwidth(r.PCIe.Generation, r.PCIe.Width) }),
		one("gpu_pcie_max_bandwidth_bytes_per_second", "What the link can carry each way at best.", func(r in) value { return pcieBandwidth(r.PCIe.MaxGeneration, r.PCIe.MaxWidth) }),
		by("direction", directions, "gpu_pcie_throughput_bytes_per_second", "PCIe traffic.", func(r in) gpu.Directions { return r.PCIe.BytesPerSecond }),
		one("gpu_pcie_replays_total", "PCIe packets that had to be sent again.", func(r in) value { return r.PCIe.Replays }),
	),
	group("nvlink", "NVLink totals for each GPU, and the fabric",
		by("state", linkCounts(), "gpu_nvlink_links", "NVLinks in a state.", func(r in) *gpu.NVLink { return &r.NVLink }),
		one("gpu_nvlink_switch_links", "NVLinks that lead to an NVSwitch.", func(r in) value { return r.NVLink.SwitchLinks }),
		by("direction", directions, "gpu_nvlink_bytes_total", "Data carried by all NVLinks.", func(r in) gpu.Directions { return r.NVLink.Bytes }),
		by("direction", directions, "gpu_nvlink_throughput_bytes_per_second", "NVLink traffic since the read before.", func(r in) gpu.Directions { return r.NVLink.BytesPerSecond }),
		by("type", linkErrors, "gpu_nvlink_errors_total", "Errors on all NVLinks.", func(r in) *gpu.LinkErrors { return &r.NVLink.Errors }),
		oneOf("state", fabricStates, "gpu_fabric_state", "State of the GPU's registration with the fabric manager, in the label.", func(r in) gpu.FabricState { return r.Fabric.State }),
		oneOf("summary", fabricSummaries, "gpu_fabric_health", "The driver's summary of the fabric, in the label.", func(r in) gpu.FabricHealth { return r.Fabric.Health }),
	),
	group("modes", "display, persistence, compute and MIG mode",
		flag("gpu_display_attached", "Whether a display is attached.", func(r in) gpu.Flag { return r.DisplayAttached }),
		flag("gpu_display_active", "Whether memory is set aside for a display.", func(r in) gpu.Flag { return r.DisplayActive }),
		flag("gpu_persistence_mode", "Whether the driver stays loaded with no client.", func(r in) gpu.Flag { return r.PersistenceMode }),
		oneOf("mode", computeModes, "gpu_compute_mode", "Who may compute on the GPU, in the label.", func(r in) gpu.ComputeMode { return r.ComputeMode }),
		flag("gpu_mig_enabled", "Whether the GPU is in MIG mode.", func(r in) gpu.Flag { return r.MIGEnabled }),
		flag("gpu_vgpu_licensed", "1 if a vGPU has its licence, and 0 if it lacks it. Absent on a GPU that needs none.",
			func(r in) gpu.Flag { return r.Licensed }),
	),
}

// MIG holds the readings of one MIG instance.
var MIG = append([]Family[gpu.MIGInstance]{
	one("gpu_mig_multiprocessors", "Streaming multiprocessors in the slice's compute instances.", func(m *gpu.MIGInstance) value { return m.Multiprocessors }),
	one("gpu_mig_memory_total_bytes", "Size of the slice's memory.", func(m *gpu.MIGInstance) value { return m.Memory.TotalBytes }),
	one("gpu_mig_memory_used_bytes", "The slice's memory in use.", func(m *gpu.MIGInstance) value { return m.Memory.UsedBytes }),
	one("gpu_mig_memory_free_bytes", "The slice's memory that can be allocated.", func(m *gpu.MIGInstance) value { return m.Memory.FreeBytes }),
}, activity("gpu_mig_", func(m *gpu.MIGInstance) *gpu.Activity { return &m.Activity })...)

// Link holds the readings of one NVLink.
var Link = []Family[gpu.Link]{
	oneOf("state", linkStates, "gpu_nvlink_link_state", "State of one NVLink, in the label.", func(l *gpu.Link) gpu.LinkState { return l.State }),
	by("direction", directions, "gpu_nvlink_link_bytes_total", "Data carried by one NVLink.", func(l *gpu.Link) gpu.Directions { return l.Bytes }),
	by("type", linkErrors, "gpu_nvlink_link_errors_total", "Errors on one NVLink.", func(l *gpu.Link) *gpu.LinkErrors { return &l.Errors }),
}

// Process holds the readings of one process.
var Process = []Family[gpu.Process]{
	one("gpu_process_memory_used_bytes", "Device memory that a process holds.", func(p *gpu.Process) value { return p.MemoryBytes }),
	one("gpu_process_utilization_ratio", "Share of time in which a process's kernels ran.", func(p *gpu.Process) value { return p.UtilizationRatio }),
}

func activity[T any](prefix string, get func(*T) *gpu.Activity) []Family[T] {
	return []Family[T]{
		one(prefix+"graphics_active_ratio", "Share of time in which the graphics or compute engine was busy.", func(t *T) value { return get(t).GraphicsRatio }),
		one(prefix+"sm_active_ratio", "Share of streaming multiprocessors that were busy.", func(t *T) value { return get(t).SMRatio }),
		one(prefix+"sm_occupancy_ratio", "Share of warp slots that were filled.", func(t *T) value { return get(t).SMOccupancyRatio }),
		one(prefix+"tensor_active_ratio", "Share of time in which tensor cores were busy.", func(t *T) value { return get(t).TensorRatio }),
		one(prefix+"dram_active_ratio", "Share of memory bandwidth that was used.", func(t *T) value { return get(t).DRAMRatio }),
		by("precision", precisions, prefix+"float_active_ratio", "Share of time in which floating-point units other than tensor cores were busy.", get),
	}
}

func processCount(r in) value {
	processes, ok := r.Processes.Get()
	if !ok {
		return value{}
	}
	return gpu.Some(float64(len(processes)))
}
