package readings

import (
	"slices"

	"github.com/gputl/gputl/collector/gpu"
)

// A Group is the families that are switched on and off together.
type Group struct {
	// Name is that of the flag --collector.NAME. Help completes the sentence "Export ...".
	Name, Help string
	Families   []Family[gpu.Readings]
}

// Groups holds the readings of a whole GPU. A new reading is one row in one of the tables below.
// family.go has the kinds of row: scalar, flag, labelled and enum.
var Groups = []Group{
	{Name: "use", Help: "utilisation and the number of processes", Families: useFamilies},
	{Name: "activity", Help: "SM, tensor and DRAM activity, on Hopper and later", Families: activityFamilies},
	{Name: "memory", Help: "GPU memory and BAR1", Families: memoryFamilies},
	{Name: "thermal", Help: "temperatures, their limits, and fans", Families: thermalFamilies},
	{Name: "power", Help: "power, its limits, and energy", Families: powerFamilies},
	{Name: "clocks", Help: "clocks, performance state and throttling", Families: clockFamilies},
	{Name: "errors", Help: "ECC, memory repairs and the driver's recovery action", Families: errorFamilies},
	{Name: "pcie", Help: "the PCIe link to the host", Families: pcieFamilies},
	{Name: "nvlink", Help: "NVLink totals for each GPU, and the fabric", Families: nvlinkFamilies},
	{Name: "modes", Help: "display, persistence, compute and MIG mode", Families: modeFamilies},
}

var useFamilies = []Family[gpu.Readings]{
	scalar("gpu_utilization_ratio",
		"Share of time in which a kernel ran on the GPU, from 0 to 1.",
		func(r *gpu.Readings) gpu.Value { return r.UtilizationRatio }),
	scalar("gpu_memory_busy_ratio",
		"Share of time in which GPU memory was read or written, from 0 to 1.",
		func(r *gpu.Readings) gpu.Value { return r.MemoryBusyRatio }),
	scalar("gpu_encoder_utilization_ratio",
		"Utilisation of the video encoder, from 0 to 1.",
		func(r *gpu.Readings) gpu.Value { return r.EncoderUtilizationRatio }),
	scalar("gpu_decoder_utilization_ratio",
		"Utilisation of the video decoder, from 0 to 1.",
		func(r *gpu.Readings) gpu.Value { return r.DecoderUtilizationRatio }),
	scalar("gpu_processes",
		"Number of processes that have the GPU open for compute or graphics.",
		processCount),
}

var activityFamilies = activity("gpu_", func(r *gpu.Readings) *gpu.Activity { return &r.Activity })

var memoryFamilies = []Family[gpu.Readings]{
	scalar("gpu_memory_total_bytes",
		"Size of the GPU's memory.",
		func(r *gpu.Readings) gpu.Value { return r.Memory.TotalBytes }),
	scalar("gpu_memory_used_bytes",
		"GPU memory in use. It includes the driver's reservation where gpu_memory_reserved_bytes is absent.",
		func(r *gpu.Readings) gpu.Value { return r.Memory.UsedBytes }),
	scalar("gpu_memory_free_bytes",
		"GPU memory that can be allocated.",
		func(r *gpu.Readings) gpu.Value { return r.Memory.FreeBytes }),
	scalar("gpu_memory_reserved_bytes",
		"GPU memory that the driver keeps for itself.",
		func(r *gpu.Readings) gpu.Value { return r.Memory.ReservedBytes }),
	scalar("gpu_bar1_total_bytes",
		"Size of BAR1, the window through which the host maps GPU memory.",
		func(r *gpu.Readings) gpu.Value { return r.BAR1.TotalBytes }),
	scalar("gpu_bar1_used_bytes",
		"Part in use of BAR1, the window through which the host maps GPU memory.",
		func(r *gpu.Readings) gpu.Value { return r.BAR1.UsedBytes }),
}

var thermalFamilies = []Family[gpu.Readings]{
	scalar("gpu_temperature_celsius",
		"Temperature of the GPU's core.",
		func(r *gpu.Readings) gpu.Value { return r.TemperatureCelsius }),
	scalar("gpu_memory_temperature_celsius",
		"Temperature of the GPU's memory.",
		func(r *gpu.Readings) gpu.Value { return r.MemoryTemperatureCelsius }),
	scalar("gpu_temperature_margin_celsius",
		"Degrees left before the GPU slows itself down (T.Limit).",
		func(r *gpu.Readings) gpu.Value { return r.TemperatureMarginCelsius }),
	labelled("gpu_temperature_limit_celsius",
		"Temperature at which the GPU reaches the limit that the limit label names.",
		"limit", limits,
		func(r *gpu.Readings) *gpu.ThermalLimits { return &r.TemperatureLimits }),
	labelled("gpu_temperature_margin_limit_celsius",
		"Value of gpu_temperature_margin_celsius at which the GPU reaches the limit that the label names.",
		"limit", limits,
		func(r *gpu.Readings) *gpu.ThermalLimits { return &r.MarginLimits }),
	labelled("gpu_fan_speed_ratio",
		"Speed that a fan is set to, as a share of full speed. It may pass 1, and does not show a blocked fan.",
		"fan", fans(),
		func(r *gpu.Readings) []gpu.Value { return r.FanSpeedRatios }),
}

var powerFamilies = []Family[gpu.Readings]{
	scalar("gpu_power_watts",
		"Power that the GPU draws.",
		func(r *gpu.Readings) gpu.Value { return r.PowerWatts }),
	scalar("gpu_power_limit_watts",
		"Power limit that the GPU enforces.",
		func(r *gpu.Readings) gpu.Value { return r.PowerLimitWatts }),
	scalar("gpu_power_default_limit_watts",
		"Power limit with which the GPU starts.",
		func(r *gpu.Readings) gpu.Value { return r.PowerDefaultLimitWatts }),
	scalar("gpu_power_min_limit_watts",
		"Lowest power limit that can be set.",
		func(r *gpu.Readings) gpu.Value { return r.PowerMinLimitWatts }),
	scalar("gpu_power_max_limit_watts",
		"Highest power limit that can be set.",
		func(r *gpu.Readings) gpu.Value { return r.PowerMaxLimitWatts }),
	scalar("gpu_energy_joules_total",
		"Energy that the GPU has used since the driver was loaded.",
		func(r *gpu.Readings) gpu.Value { return r.EnergyJoules }),
}

var clockFamilies = []Family[gpu.Readings]{
	labelled("gpu_clock_hertz",
		"Speed of the clock that the clock label names.",
		"clock", clocks,
		func(r *gpu.Readings) *gpu.Clocks { return &r.ClockHertz }),
	labelled("gpu_clock_max_hertz",
		"Highest possible speed of the clock that the clock label names.",
		"clock", clocks,
		func(r *gpu.Readings) *gpu.Clocks { return &r.ClockMaxHertz }),
	scalar("gpu_performance_state",
		"Performance state (P-state), from 0 (fastest) to 15 (slowest).",
		func(r *gpu.Readings) gpu.Value { return r.PerformanceState }),
	labelled("gpu_throttled",
		"1 if the GPU's clocks are held down for the reason in the label.",
		"reason", throttleReasons(flagValue),
		func(r *gpu.Readings) *gpu.Throttle[gpu.Flag] { return &r.Throttled }),
	labelled("gpu_throttled_seconds_total",
		"Time for which the GPU's clocks were held down for the reason in the label.",
		"reason", throttleReasons(sameValue),
		func(r *gpu.Readings) *gpu.Throttle[gpu.Value] { return &r.ThrottledSeconds }),
}

var errorFamilies = []Family[gpu.Readings]{
	flag("gpu_xid_watched",
		"1 if the driver reports this GPU's errors (Xids) as they happen.",
		func(r *gpu.Readings) gpu.Flag { return r.XidWatched }),
	enum("gpu_recovery_action",
		"Always 1. The action label is the recovery that the driver asks for, or none.",
		"action", recoveryActions,
		func(r *gpu.Readings) gpu.RecoveryAction { return r.RecoveryAction }),
	flag("gpu_ecc_enabled",
		"1 if the memory's error correction (ECC) is on.",
		func(r *gpu.Readings) gpu.Flag { return r.ECC.Enabled }),
	labelled("gpu_ecc_errors_total",
		"ECC errors since the driver was loaded.",
		"type", errorTypes,
		func(r *gpu.Readings) gpu.ErrorCounts { return r.ECC.Total }),
	labelled("gpu_ecc_lifetime_errors_total",
		"ECC errors in the life of the GPU.",
		"type", errorTypes,
		func(r *gpu.Readings) gpu.ErrorCounts { return r.ECC.Lifetime }),
	eccByLocation("gpu_ecc_location_errors_total",
		"ECC errors since the driver was loaded, by where they were."),
	flag("gpu_ecc_sram_threshold_exceeded",
		"1 if SRAM errors have passed NVIDIA's threshold for replacing the GPU.",
		func(r *gpu.Readings) gpu.Flag { return r.ECC.SRAMThresholdExceeded }),
	labelled("gpu_remapped_rows",
		"Memory rows that were replaced by spares. The cause label is the kind of error that they had.",
		"cause", errorTypes,
		func(r *gpu.Readings) gpu.ErrorCounts { return r.RemappedRows.Rows }),
	flag("gpu_row_remap_pending",
		"1 if a bad memory row waits for a GPU reset to be remapped.",
		func(r *gpu.Readings) gpu.Flag { return r.RemappedRows.Pending }),
	flag("gpu_row_remap_failed",
		"1 if the GPU has ever failed to remap a bad memory row.",
		func(r *gpu.Readings) gpu.Flag { return r.RemappedRows.Failed }),
	labelled("gpu_retired_pages",
		"Memory pages that were taken out of use. The cause label is the kind of error that they had.",
		"cause", errorTypes,
		func(r *gpu.Readings) gpu.ErrorCounts { return r.RetiredPages.Pages }),
	flag("gpu_page_retirement_pending",
		"1 if a bad memory page waits for a GPU reset to be taken out of use.",
		func(r *gpu.Readings) gpu.Flag { return r.RetiredPages.Pending }),
	flag("gpu_inforom_corrupt",
		"1 if the infoROM, the flash memory with the GPU's ECC and repair records, is corrupt.",
		func(r *gpu.Readings) gpu.Flag { return r.InfoROMCorrupt }),
}

var pcieFamilies = []Family[gpu.Readings]{
	scalar("gpu_pcie_generation",
		"PCIe generation in use. It may drop while the GPU is idle.",
		func(r *gpu.Readings) gpu.Value { return r.PCIe.Generation }),
	scalar("gpu_pcie_max_generation",
		"Highest PCIe generation that both the GPU and its slot support.",
		func(r *gpu.Readings) gpu.Value { return r.PCIe.MaxGeneration }),
	scalar("gpu_pcie_width",
		"Number of PCIe lanes in use.",
		func(r *gpu.Readings) gpu.Value { return r.PCIe.Width }),
	scalar("gpu_pcie_max_width",
		"Highest number of PCIe lanes that the driver reports as possible.",
		func(r *gpu.Readings) gpu.Value { return r.PCIe.MaxWidth }),
	scalar("gpu_pcie_bandwidth_bytes_per_second",
		"What the PCIe link can carry each way at its present generation and width.",
		func(r *gpu.Readings) gpu.Value { return pcieBandwidth(r.PCIe.Generation, r.PCIe.Width) }),
	scalar("gpu_pcie_max_bandwidth_bytes_per_second",
		"What the PCIe link can carry each way at its highest generation and width.",
		func(r *gpu.Readings) gpu.Value { return pcieBandwidth(r.PCIe.MaxGeneration, r.PCIe.MaxWidth) }),
	labelled("gpu_pcie_throughput_bytes_per_second",
		"Rate at which the GPU transmits or receives data over PCIe.",
		"direction", directions,
		func(r *gpu.Readings) gpu.Directions { return r.PCIe.BytesPerSecond }),
	scalar("gpu_pcie_replays_total",
		"PCIe packets that had to be sent again.",
		func(r *gpu.Readings) gpu.Value { return r.PCIe.Replays }),
}

var nvlinkFamilies = []Family[gpu.Readings]{
	labelled("gpu_nvlink_links",
		"Number of the GPU's NVLinks that are in the state in the label.",
		"state", linkCounts(),
		func(r *gpu.Readings) *gpu.NVLink { return &r.NVLink }),
	scalar("gpu_nvlink_switch_links",
		"Number of the GPU's NVLinks that lead to an NVSwitch.",
		func(r *gpu.Readings) gpu.Value { return r.NVLink.SwitchLinks }),
	labelled("gpu_nvlink_bytes_total",
		"Data carried by all of the GPU's NVLinks.",
		"direction", directions,
		func(r *gpu.Readings) gpu.Directions { return r.NVLink.Bytes }),
	labelled("gpu_nvlink_throughput_bytes_per_second",
		"Rate at which the GPU has transmitted or received data over NVLink since the previous read.",
		"direction", directions,
		func(r *gpu.Readings) gpu.Directions { return r.NVLink.BytesPerSecond }),
	labelled("gpu_nvlink_errors_total",
		"Errors on all of the GPU's NVLinks.",
		"type", linkErrors,
		func(r *gpu.Readings) *gpu.LinkErrors { return &r.NVLink.Errors }),
	enum("gpu_fabric_state",
		"Always 1. The state label is the state of the GPU's registration with the fabric manager.",
		"state", fabricStates,
		func(r *gpu.Readings) gpu.FabricState { return r.Fabric.State }),
	enum("gpu_fabric_health",
		"Always 1. The summary label is what the driver says of the NVSwitch fabric's health.",
		"summary", fabricSummaries,
		func(r *gpu.Readings) gpu.FabricHealth { return r.Fabric.Health }),
}

var modeFamilies = []Family[gpu.Readings]{
	flag("gpu_display_attached",
		"1 if a display is attached to the GPU.",
		func(r *gpu.Readings) gpu.Flag { return r.DisplayAttached }),
	flag("gpu_display_active",
		"1 if GPU memory is set aside for a display.",
		func(r *gpu.Readings) gpu.Flag { return r.DisplayActive }),
	flag("gpu_persistence_mode",
		"1 if the driver stays loaded while no program uses the GPU.",
		func(r *gpu.Readings) gpu.Flag { return r.PersistenceMode }),
	enum("gpu_compute_mode",
		"Always 1. The mode label says how many processes may compute on the GPU.",
		"mode", computeModes,
		func(r *gpu.Readings) gpu.ComputeMode { return r.ComputeMode }),
	flag("gpu_mig_enabled",
		"1 if the GPU is in MIG mode.",
		func(r *gpu.Readings) gpu.Flag { return r.MIGEnabled }),
	flag("gpu_vgpu_licensed",
		"1 if a vGPU has its licence, and 0 if it lacks it. Absent on a GPU that needs none.",
		func(r *gpu.Readings) gpu.Flag { return r.Licensed }),
}

// MIG holds the readings of one MIG instance.
var MIG = slices.Concat(migSizeFamilies, migActivityFamilies)

var migSizeFamilies = []Family[gpu.MIGInstance]{
	scalar("gpu_mig_multiprocessors",
		"Number of streaming multiprocessors in the MIG instance's compute instances.",
		func(m *gpu.MIGInstance) gpu.Value { return m.Multiprocessors }),
	scalar("gpu_mig_memory_total_bytes",
		"Size of the MIG instance's memory.",
		func(m *gpu.MIGInstance) gpu.Value { return m.Memory.TotalBytes }),
	scalar("gpu_mig_memory_used_bytes",
		"Memory of the MIG instance that is in use.",
		func(m *gpu.MIGInstance) gpu.Value { return m.Memory.UsedBytes }),
	scalar("gpu_mig_memory_free_bytes",
		"Memory of the MIG instance that can be allocated.",
		func(m *gpu.MIGInstance) gpu.Value { return m.Memory.FreeBytes }),
}

var migActivityFamilies = activity("gpu_mig_", func(m *gpu.MIGInstance) *gpu.Activity { return &m.Activity })

// Link holds the readings of one NVLink.
var Link = []Family[gpu.Link]{
	enum("gpu_nvlink_link_state",
		"Always 1. The state label is the state of one NVLink.",
		"state", linkStates,
		func(l *gpu.Link) gpu.LinkState { return l.State }),
	labelled("gpu_nvlink_link_bytes_total",
		"Data carried by one NVLink.",
		"direction", directions,
		func(l *gpu.Link) gpu.Directions { return l.Bytes }),
	labelled("gpu_nvlink_link_errors_total",
		"Errors on one NVLink.",
		"type", linkErrors,
		func(l *gpu.Link) *gpu.LinkErrors { return &l.Errors }),
}

// Process holds the readings of one process.
var Process = []Family[gpu.Process]{
	scalar("gpu_process_memory_used_bytes",
		"GPU memory that a process holds.",
		func(p *gpu.Process) gpu.Value { return p.MemoryBytes }),
	scalar("gpu_process_utilization_ratio",
		"Share of time in which a process's kernels ran, from 0 to 1.",
		func(p *gpu.Process) gpu.Value { return p.UtilizationRatio }),
}

// activity returns the families that a whole GPU and a MIG instance both have, with a prefix to their names.
func activity[T any](prefix string, get func(*T) *gpu.Activity) []Family[T] {
	return []Family[T]{
		scalar(prefix+"graphics_active_ratio",
			"Share of time in which the graphics or compute engine was busy.",
			func(t *T) gpu.Value { return get(t).GraphicsRatio }),
		scalar(prefix+"sm_active_ratio",
			"Share of streaming multiprocessors that were busy.",
			func(t *T) gpu.Value { return get(t).SMRatio }),
		scalar(prefix+"sm_occupancy_ratio",
			"Share of warp slots that were filled.",
			func(t *T) gpu.Value { return get(t).SMOccupancyRatio }),
		scalar(prefix+"tensor_active_ratio",
			"Share of time in which tensor cores were busy.",
			func(t *T) gpu.Value { return get(t).TensorRatio }),
		scalar(prefix+"dram_active_ratio",
			"Share of memory bandwidth that was used.",
			func(t *T) gpu.Value { return get(t).DRAMRatio }),
		labelled(prefix+"float_active_ratio",
			"Share of time in which floating-point units other than tensor cores were busy.",
			"precision", precisions,
			get),
	}
}

func processCount(r *gpu.Readings) gpu.Value {
	processes, ok := r.Processes.Get()
	if !ok {
		return gpu.Value{}
	}
	return gpu.Some(float64(len(processes)))
}
