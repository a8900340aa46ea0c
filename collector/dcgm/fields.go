package dcgm

import (
	"slices"
	"strconv"

	"github.com/gputl/gputl/collector/gpu"
)

// A kind is the type of a line in a counters file.
type kind string

const (
	gauge   kind = "gauge"
	counter kind = "counter"
	label   kind = "label"
)

// A field is one of the values that DCGM has a name for.
type field struct {
	// names has the usual name first, and then those of DCGM 4.6 and of dcgm-exporter 1.x.
	names []string
	help  string
	// exportAs is the field's kind in dcgm-exporter's default file. It is empty if that file leaves the field out.
	exportAs kind

	// Exactly one of these three is set. series is for a field whose series have labels of their own.
	number func(*entity) gpu.Value
	text   func(*entity) string
	series func(*collector, *entity, addSeries)
}

// An addSeries sends one series. Its own labels are given as name, value, name, value.
type addSeries func(value float64, labels ...string)

// asText returns the field as the value of a label, or "" if it is absent.
func (f *field) asText(e *entity) string {
	if f.text != nil {
		return f.text(e)
	}
	if number, ok := f.number(e).Get(); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return ""
}

// allFields lists the fields in the order of docs/dcgm-fields.md.
func allFields() []*field {
	return slices.Concat(
		clockFields,
		temperatureAndPowerFields,
		useAndMemoryFields,
		throttleFields,
		errorFields,
		linkFields,
		activityFields,
		modeFields,
		xidFields,
		textFields,
	)
}

var clockFields = []*field{
	{
		names:    []string{"DCGM_FI_DEV_SM_CLOCK", "dcgm_sm_clock"},
		help:     "SM clock, in MHz.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return mhz(e.ClockHertz.SM) },
	},
	{
		names:    []string{"DCGM_FI_DEV_MEM_CLOCK", "dcgm_memory_clock"},
		help:     "Memory clock, in MHz.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return mhz(e.ClockHertz.Memory) },
	},
	{
		names:  []string{"DCGM_FI_DEV_VIDEO_CLOCK"},
		help:   "Video clock, in MHz.",
		number: func(e *entity) gpu.Value { return mhz(e.ClockHertz.Video) },
	},
	{
		names:  []string{"DCGM_FI_DEV_MAX_SM_CLOCK"},
		help:   "Highest SM clock, in MHz.",
		number: func(e *entity) gpu.Value { return mhz(e.ClockMaxHertz.SM) },
	},
	{
		names:  []string{"DCGM_FI_DEV_MAX_MEM_CLOCK"},
		help:   "Highest memory clock, in MHz.",
		number: func(e *entity) gpu.Value { return mhz(e.ClockMaxHertz.Memory) },
	},
	{
		names:  []string{"DCGM_FI_DEV_MAX_VIDEO_CLOCK"},
		help:   "Highest video clock, in MHz.",
		number: func(e *entity) gpu.Value { return mhz(e.ClockMaxHertz.Video) },
	},
	{
		names:  []string{"DCGM_FI_DEV_PSTATE", "DCGM_FI_DEV_GPU_PSTATE"},
		help:   "Performance state, from 0 (fastest) to 15 (slowest).",
		number: func(e *entity) gpu.Value { return e.PerformanceState },
	},
	{
		names:  []string{"DCGM_FI_DEV_CLOCKS_EVENT_REASONS", "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS"},
		help:   "NVML's mask of the reasons for low clocks.",
		number: func(e *entity) gpu.Value { return clockEventMask(e.Readings) },
	},
}

var temperatureAndPowerFields = []*field{
	{
		names:    []string{"DCGM_FI_DEV_MEMORY_TEMP", "DCGM_FI_DEV_MEMORY_TEMP_CELSIUS", "dcgm_memory_temp"},
		help:     "Temperature of the memory, in °C.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return e.MemoryTemperatureCelsius },
	},
	{
		names:    []string{"DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_GPU_TEMP_CELSIUS", "dcgm_gpu_temp"},
		help:     "Temperature of the core, in °C.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return e.TemperatureCelsius },
	},
	{
		names:  []string{"DCGM_FI_DEV_GPU_TEMP_LIMIT", "DCGM_FI_DEV_GPU_TEMP_MARGIN_CELSIUS"},
		help:   "Degrees left before the GPU slows itself down, in °C.",
		number: func(e *entity) gpu.Value { return e.TemperatureMarginCelsius },
	},
	{
		names:  []string{"DCGM_FI_DEV_GPU_MAX_OP_TEMP", "DCGM_FI_DEV_GPU_MAX_OP_TEMP_CELSIUS"},
		help:   "Operating limit of the core, in °C.",
		number: func(e *entity) gpu.Value { return e.TemperatureLimits.Operating },
	},
	{
		names:  []string{"DCGM_FI_DEV_MEM_MAX_OP_TEMP", "DCGM_FI_DEV_MEMORY_MAX_OP_TEMP_CELSIUS"},
		help:   "Operating limit of the memory, in °C.",
		number: func(e *entity) gpu.Value { return e.TemperatureLimits.MemoryOperating },
	},
	{
		names:  []string{"DCGM_FI_DEV_SLOWDOWN_TEMP", "DCGM_FI_DEV_GPU_TEMP_SLOWDOWN_CELSIUS"},
		help:   "Temperature at which the GPU slows down, in °C.",
		number: func(e *entity) gpu.Value { return e.TemperatureLimits.Slowdown },
	},
	{
		names:  []string{"DCGM_FI_DEV_SHUTDOWN_TEMP", "DCGM_FI_DEV_GPU_TEMP_SHUTDOWN_CELSIUS"},
		help:   "Temperature at which the GPU shuts down, in °C.",
		number: func(e *entity) gpu.Value { return e.TemperatureLimits.Shutdown },
	},
	{
		names:  []string{"DCGM_FI_DEV_FAN_SPEED"},
		help:   "Speed of the first fan, in percent.",
		number: func(e *entity) gpu.Value { return percent(firstOf(e.FanSpeedRatios)) },
	},
	{
		names:    []string{"DCGM_FI_DEV_POWER_USAGE", "DCGM_FI_DEV_BOARD_POWER_WATTS", "dcgm_power_usage"},
		help:     "Power draw, in W.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return e.PowerWatts },
	},
	{
		names:    []string{"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "dcgm_total_energy_consumption"},
		help:     "Energy since the driver was loaded, in mJ.",
		exportAs: counter,
		number:   func(e *entity) gpu.Value { return rounded(e.EnergyJoules, 1e3) },
	},
	{
		names: []string{
			"DCGM_FI_DEV_ENFORCED_POWER_LIMIT",
			"DCGM_FI_DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS",
			"DCGM_FI_DEV_POWER_MGMT_LIMIT",
			"DCGM_FI_DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS",
		},
		help:   "Power limit that is enforced, in W.",
		number: func(e *entity) gpu.Value { return e.PowerLimitWatts },
	},
	{
		names:  []string{"DCGM_FI_DEV_POWER_MGMT_LIMIT_MIN", "DCGM_FI_DEV_BOARD_POWER_LIMIT_MIN_WATTS"},
		help:   "Lowest power limit, in W.",
		number: func(e *entity) gpu.Value { return e.PowerMinLimitWatts },
	},
	{
		names:  []string{"DCGM_FI_DEV_POWER_MGMT_LIMIT_MAX", "DCGM_FI_DEV_BOARD_POWER_LIMIT_MAX_WATTS"},
		help:   "Highest power limit, in W.",
		number: func(e *entity) gpu.Value { return e.PowerMaxLimitWatts },
	},
	{
		names:  []string{"DCGM_FI_DEV_POWER_MGMT_LIMIT_DEF", "DCGM_FI_DEV_BOARD_POWER_LIMIT_DEFAULT_WATTS"},
		help:   "Default power limit, in W.",
		number: func(e *entity) gpu.Value { return e.PowerDefaultLimitWatts },
	},
}

var useAndMemoryFields = []*field{
	{
		names:    []string{"DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_DEV_GPU_UTIL_RATIO", "dcgm_gpu_utilization"},
		help:     "Time in which a kernel ran, in percent.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return percent(e.UtilizationRatio) },
	},
	{
		names:    []string{"DCGM_FI_DEV_MEM_COPY_UTIL", "dcgm_mem_copy_utilization"},
		help:     "Time in which memory was busy, in percent.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return percent(e.MemoryBusyRatio) },
	},
	{
		names:    []string{"DCGM_FI_DEV_ENC_UTIL", "dcgm_enc_utilization"},
		help:     "Utilisation of the video encoder, in percent.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return percent(e.EncoderUtilizationRatio) },
	},
	{
		names:    []string{"DCGM_FI_DEV_DEC_UTIL", "dcgm_dec_utilization"},
		help:     "Utilisation of the video decoder, in percent.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return percent(e.DecoderUtilizationRatio) },
	},
	{
		names:    []string{"DCGM_FI_DEV_FB_FREE", "dcgm_fb_free"},
		help:     "Free GPU memory, in MiB.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return mib(e.memory.FreeBytes) },
	},
	{
		names:    []string{"DCGM_FI_DEV_FB_USED", "dcgm_fb_used"},
		help:     "GPU memory in use, in MiB.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return mib(e.memory.UsedBytes) },
	},
	{
		names:    []string{"DCGM_FI_DEV_FB_RESERVED"},
		help:     "GPU memory that the driver keeps, in MiB.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return mib(e.memory.ReservedBytes) },
	},
	{
		names:  []string{"DCGM_FI_DEV_FB_TOTAL", "dcgm_fb_total"},
		help:   "All GPU memory, in MiB.",
		number: func(e *entity) gpu.Value { return mib(e.memory.TotalBytes) },
	},
	{
		names:  []string{"DCGM_FI_DEV_FB_USED_PERCENT", "DCGM_FI_DEV_FB_USED_RATIO"},
		help:   "Share of the unreserved memory in use, from 0 to 1.",
		number: func(e *entity) gpu.Value { return usedShare(e.memory) },
	},
	{
		names:  []string{"DCGM_FI_DEV_BAR1_TOTAL"},
		help:   "Total BAR1 memory, in MiB.",
		number: func(e *entity) gpu.Value { return mib(e.BAR1.TotalBytes) },
	},
	{
		names:  []string{"DCGM_FI_DEV_BAR1_USED"},
		help:   "Used BAR1 memory, in MiB.",
		number: func(e *entity) gpu.Value { return mib(e.BAR1.UsedBytes) },
	},
	{
		names:  []string{"DCGM_FI_DEV_BAR1_FREE"},
		help:   "Free BAR1 memory, in MiB.",
		number: func(e *entity) gpu.Value { return mib(e.BAR1.FreeBytes) },
	},
}

var throttleFields = []*field{
	{
		names: []string{
			"DCGM_FI_DEV_POWER_VIOLATION",
			"DCGM_FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP_NS",
			"dcgm_power_violation",
		},
		help:   "Time at reduced clocks because of the power cap, in ns.",
		number: func(e *entity) gpu.Value { return rounded(e.ThrottledSeconds.SWPowerCap, 1e9) },
	},
	{
		names: []string{
			"DCGM_FI_DEV_SYNC_BOOST_VIOLATION",
			"DCGM_FI_DEV_CLOCKS_EVENT_REASON_SYNC_BOOST_NS",
			"dcgm_sync_boost_violation",
		},
		help:   "Time at reduced clocks because of sync boost, in ns.",
		number: func(e *entity) gpu.Value { return rounded(e.ThrottledSeconds.SyncBoost, 1e9) },
	},
	{
		names:  []string{"DCGM_FI_DEV_THERMAL_VIOLATION", "dcgm_thermal_violation"},
		help:   "Time at reduced clocks because of heat, in ns.",
		number: func(e *entity) gpu.Value { return rounded(e.ViolationSeconds.Thermal, 1e9) },
	},
	{
		names:  []string{"DCGM_FI_DEV_BOARD_LIMIT_VIOLATION", "dcgm_board_limit_violation"},
		help:   "Time at reduced clocks because of the board's limit, in ns.",
		number: func(e *entity) gpu.Value { return rounded(e.ViolationSeconds.BoardLimit, 1e9) },
	},
	{
		names:  []string{"DCGM_FI_DEV_LOW_UTIL_VIOLATION", "dcgm_low_util_violation"},
		help:   "Time at reduced clocks because the GPU had no work, in ns.",
		number: func(e *entity) gpu.Value { return rounded(e.ViolationSeconds.LowUtilization, 1e9) },
	},
	{
		names:  []string{"DCGM_FI_DEV_RELIABILITY_VIOLATION", "dcgm_reliability_violation"},
		help:   "Time at reduced clocks because of the board's reliability limit, in ns.",
		number: func(e *entity) gpu.Value { return rounded(e.ViolationSeconds.Reliability, 1e9) },
	},
	{
		names:  []string{"DCGM_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN_NS"},
		help:   "Time at reduced clocks because of software thermal slowdown, in ns.",
		number: func(e *entity) gpu.Value { return rounded(e.ThrottledSeconds.SWThermal, 1e9) },
	},
	{
		names:  []string{"DCGM_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN_NS"},
		help:   "Time at reduced clocks because of hardware thermal slowdown, in ns.",
		number: func(e *entity) gpu.Value { return rounded(e.ThrottledSeconds.HWThermal, 1e9) },
	},
	{
		names:  []string{"DCGM_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN_NS"},
		help:   "Time at reduced clocks because of the power brake, in ns.",
		number: func(e *entity) gpu.Value { return rounded(e.ThrottledSeconds.HWPowerBrake, 1e9) },
	},
}

var errorFields = []*field{
	{
		names:  []string{"DCGM_FI_DEV_ECC_CURRENT", "DCGM_FI_DEV_ECC_MODE"},
		help:   "1 if ECC is on.",
		number: func(e *entity) gpu.Value { return flag(e.ECC.Enabled) },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", "dcgm_ecc_sbe_volatile_total"},
		help:   "Corrected ECC errors since the driver was loaded.",
		number: func(e *entity) gpu.Value { return e.ECC.Total.Corrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_SBE_AGG_TOTAL", "dcgm_ecc_sbe_aggregate_total"},
		help:   "Corrected ECC errors in the GPU's life.",
		number: func(e *entity) gpu.Value { return e.ECC.Lifetime.Corrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_SBE_VOL_L1"},
		help:   "Corrected ECC errors in L1.",
		number: func(e *entity) gpu.Value { return e.ECC.L1.Corrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_SBE_VOL_L2"},
		help:   "Corrected ECC errors in L2.",
		number: func(e *entity) gpu.Value { return e.ECC.L2.Corrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_SBE_VOL_DEV"},
		help:   "Corrected ECC errors in DRAM.",
		number: func(e *entity) gpu.Value { return e.ECC.DRAM.Corrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_SBE_VOL_SRM"},
		help:   "Corrected ECC errors in SRAM.",
		number: func(e *entity) gpu.Value { return e.ECC.SRAM.Corrected },
	},
	{
		names: []string{
			"DCGM_FI_DEV_RETIRED_SBE",
			"DCGM_FI_DEV_PAGE_RETIRED_SBE_TOTAL",
			"dcgm_retired_pages_sbe",
		},
		help:   "Memory pages retired for corrected errors.",
		number: func(e *entity) gpu.Value { return e.RetiredPages.Pages.Corrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "dcgm_ecc_dbe_volatile_total"},
		help:   "Uncorrected ECC errors since the driver was loaded.",
		number: func(e *entity) gpu.Value { return e.ECC.Total.Uncorrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_DBE_AGG_TOTAL", "dcgm_ecc_dbe_aggregate_total"},
		help:   "Uncorrected ECC errors in the GPU's life.",
		number: func(e *entity) gpu.Value { return e.ECC.Lifetime.Uncorrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_DBE_VOL_L1"},
		help:   "Uncorrected ECC errors in L1.",
		number: func(e *entity) gpu.Value { return e.ECC.L1.Uncorrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_DBE_VOL_L2"},
		help:   "Uncorrected ECC errors in L2.",
		number: func(e *entity) gpu.Value { return e.ECC.L2.Uncorrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_DBE_VOL_DEV"},
		help:   "Uncorrected ECC errors in DRAM.",
		number: func(e *entity) gpu.Value { return e.ECC.DRAM.Uncorrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_ECC_DBE_VOL_SRM"},
		help:   "Uncorrected ECC errors in SRAM.",
		number: func(e *entity) gpu.Value { return e.ECC.SRAM.Uncorrected },
	},
	{
		names: []string{
			"DCGM_FI_DEV_RETIRED_DBE",
			"DCGM_FI_DEV_PAGE_RETIRED_DBE_TOTAL",
			"dcgm_retired_pages_dbe",
		},
		help:   "Memory pages retired for uncorrected errors.",
		number: func(e *entity) gpu.Value { return e.RetiredPages.Pages.Uncorrected },
	},
	{
		names:  []string{"DCGM_FI_DEV_THRESHOLD_SRM", "DCGM_FI_DEV_SRAM_EXCEEDED"},
		help:   "1 if SRAM errors have passed NVIDIA's threshold for replacing the GPU.",
		number: func(e *entity) gpu.Value { return flag(e.ECC.SRAMThresholdExceeded) },
	},
	{
		names: []string{
			"DCGM_FI_DEV_RETIRED_PENDING",
			"DCGM_FI_DEV_PAGE_RETIRED_PENDING",
			"dcgm_retired_pages_pending",
		},
		help:   "1 if a bad memory page waits to be retired.",
		number: func(e *entity) gpu.Value { return flag(e.RetiredPages.Pending) },
	},
	{
		names:    []string{"DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", "DCGM_FI_DEV_ROW_REMAP_UNCORRECTABLE_TOTAL"},
		help:     "Memory rows remapped for uncorrected errors.",
		exportAs: counter,
		number:   func(e *entity) gpu.Value { return e.RemappedRows.Rows.Uncorrected },
	},
	{
		names:    []string{"DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", "DCGM_FI_DEV_ROW_REMAP_CORRECTABLE_TOTAL"},
		help:     "Memory rows remapped for corrected errors.",
		exportAs: counter,
		number:   func(e *entity) gpu.Value { return e.RemappedRows.Rows.Corrected },
	},
	{
		names:    []string{"DCGM_FI_DEV_ROW_REMAP_FAILURE", "DCGM_FI_DEV_ROW_REMAP_FAILED"},
		help:     "1 if a bad memory row could not be remapped.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return flag(e.RemappedRows.Failed) },
	},
	{
		names:  []string{"DCGM_FI_DEV_ROW_REMAP_PENDING"},
		help:   "1 if a bad memory row waits to be remapped.",
		number: func(e *entity) gpu.Value { return flag(e.RemappedRows.Pending) },
	},
	{
		names:  []string{"DCGM_FI_DEV_GET_GPU_RECOVERY_ACTION", "DCGM_FI_DEV_GPU_RECOVERY_ACTION"},
		help:   "NVML's number for the recovery that the driver asks for.",
		number: func(e *entity) gpu.Value { return recoveryCode(e.RecoveryAction) },
	},
}

var linkFields = []*field{
	{
		names: []string{
			"DCGM_FI_DEV_PCIE_REPLAY_COUNTER",
			"DCGM_FI_DEV_PCIE_REPLAY_TOTAL",
			"dcgm_pcie_replay_counter",
		},
		help:     "PCIe packets that had to be sent again.",
		exportAs: counter,
		number:   func(e *entity) gpu.Value { return e.PCIe.Replays },
	},
	{
		names:  []string{"DCGM_FI_DEV_PCIE_LINK_GEN"},
		help:   "PCIe generation in use.",
		number: func(e *entity) gpu.Value { return e.PCIe.Generation },
	},
	{
		names:  []string{"DCGM_FI_DEV_PCIE_LINK_WIDTH"},
		help:   "PCIe lanes in use.",
		number: func(e *entity) gpu.Value { return e.PCIe.Width },
	},
	{
		names:  []string{"DCGM_FI_DEV_PCIE_MAX_LINK_GEN"},
		help:   "Highest PCIe generation.",
		number: func(e *entity) gpu.Value { return e.PCIe.MaxGeneration },
	},
	{
		names:  []string{"DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH"},
		help:   "Highest number of PCIe lanes.",
		number: func(e *entity) gpu.Value { return e.PCIe.MaxWidth },
	},
	{
		names:  []string{"DCGM_FI_DEV_PCIE_TX_THROUGHPUT", "dcgm_pcie_tx_throughput"},
		help:   "PCIe data sent, in KB/s.",
		number: func(e *entity) gpu.Value { return rounded(e.PCIe.BytesPerSecond.Transmit, 1e-3) },
	},
	{
		names:    []string{"DCGM_FI_PROF_PCIE_TX_BYTES"},
		help:     "PCIe data sent, in bytes a second.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return e.PCIe.BytesPerSecond.Transmit },
	},
	{
		names:  []string{"DCGM_FI_PROF_NVLINK_TX_BYTES"},
		help:   "NVLink data sent, in bytes a second.",
		number: func(e *entity) gpu.Value { return e.NVLink.BytesPerSecond.Transmit },
	},
	{
		names:  []string{"DCGM_FI_DEV_PCIE_RX_THROUGHPUT", "dcgm_pcie_rx_throughput"},
		help:   "PCIe data received, in KB/s.",
		number: func(e *entity) gpu.Value { return rounded(e.PCIe.BytesPerSecond.Receive, 1e-3) },
	},
	{
		names:    []string{"DCGM_FI_PROF_PCIE_RX_BYTES"},
		help:     "PCIe data received, in bytes a second.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return e.PCIe.BytesPerSecond.Receive },
	},
	{
		names:  []string{"DCGM_FI_PROF_NVLINK_RX_BYTES"},
		help:   "NVLink data received, in bytes a second.",
		number: func(e *entity) gpu.Value { return e.NVLink.BytesPerSecond.Receive },
	},
	{
		names: []string{
			"DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL",
			"DCGM_FI_DEV_NVLINK_THROUGHPUT_TOTAL",
			"dcgm_nvlink_bandwidth_total",
		},
		help:     "NVLink data both ways, in 1,000 KiB a second. It is a rate, whatever its type.",
		exportAs: counter,
		number:   func(e *entity) gpu.Value { return truncated(e.trend.linkBytesPerSecond, 1024*1000) },
	},
	{
		names: []string{
			"DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL",
			"DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_TOTAL",
			"DCGM_FI_DEV_NVLINK_ERROR_DL_CRC",
			"DCGM_FI_DEV_NVLINK_CRC_ERROR_TOTAL",
			"dcgm_nvlink_flit_crc_error_count_total",
		},
		help:   "NVLink CRC errors.",
		number: func(e *entity) gpu.Value { return e.NVLink.Errors.CRC },
	},
	{
		names: []string{
			"DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL",
			"DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_TOTAL",
			"dcgm_nvlink_data_crc_error_count_total",
		},
		help:   "NVLink CRC errors in data.",
		number: func(e *entity) gpu.Value { return e.NVLink.DataCRCErrors },
	},
	{
		names: []string{
			"DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL",
			"DCGM_FI_DEV_NVLINK_REPLAY_ERROR_TOTAL",
			"DCGM_FI_DEV_NVLINK_ERROR_DL_REPLAY",
			"DCGM_FI_DEV_NVLINK_REPLAY_TOTAL",
			"dcgm_nvlink_replay_error_count_total",
		},
		help:   "NVLink replay errors.",
		number: func(e *entity) gpu.Value { return e.NVLink.Errors.Replay },
	},
	{
		names: []string{
			"DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL",
			"DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_TOTAL",
			"DCGM_FI_DEV_NVLINK_ERROR_DL_RECOVERY",
			"DCGM_FI_DEV_NVLINK_RECOVERY_TOTAL",
			"dcgm_nvlink_recovery_error_count_total",
		},
		help:   "NVLink recovery errors.",
		number: func(e *entity) gpu.Value { return e.NVLink.Errors.Recovery },
	},
	{
		names: []string{
			"DCGM_FI_DEV_NVLINK_COUNT_RX_SYMBOL_ERRORS",
			"DCGM_FI_DEV_NVLINK_RX_SYMBOL_ERROR_TOTAL",
		},
		help:   "NVLink symbol errors.",
		number: func(e *entity) gpu.Value { return e.NVLink.Errors.Symbol },
	},
}

var activityFields = []*field{
	{
		names:    []string{"DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO"},
		help:     "Share of time in which the graphics engine was busy.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return e.activity.GraphicsRatio },
	},
	{
		names:  []string{"DCGM_FI_PROF_SM_ACTIVE", "DCGM_FI_PROF_SM_UTIL_RATIO"},
		help:   "Share of SMs that were busy.",
		number: func(e *entity) gpu.Value { return e.activity.SMRatio },
	},
	{
		names:  []string{"DCGM_FI_PROF_SM_OCCUPANCY", "DCGM_FI_PROF_SM_OCCUPANCY_RATIO"},
		help:   "Share of warp slots that were filled.",
		number: func(e *entity) gpu.Value { return e.activity.SMOccupancyRatio },
	},
	{
		names:    []string{"DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "DCGM_FI_PROF_TENSOR_UTIL_RATIO"},
		help:     "Share of time in which tensor cores were busy.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return e.activity.TensorRatio },
	},
	{
		names:    []string{"DCGM_FI_PROF_DRAM_ACTIVE", "DCGM_FI_PROF_DRAM_UTIL_RATIO"},
		help:     "Share of memory bandwidth that was used.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return e.activity.DRAMRatio },
	},
	{
		names:  []string{"DCGM_FI_PROF_PIPE_FP64_ACTIVE", "DCGM_FI_PROF_FP64_UTIL_RATIO"},
		help:   "Share of time in which FP64 units were busy.",
		number: func(e *entity) gpu.Value { return e.activity.FP64Ratio },
	},
	{
		names:  []string{"DCGM_FI_PROF_PIPE_FP32_ACTIVE", "DCGM_FI_PROF_FP32_UTIL_RATIO"},
		help:   "Share of time in which FP32 units were busy.",
		number: func(e *entity) gpu.Value { return e.activity.FP32Ratio },
	},
	{
		names:  []string{"DCGM_FI_PROF_PIPE_FP16_ACTIVE", "DCGM_FI_PROF_FP16_UTIL_RATIO"},
		help:   "Share of time in which FP16 units were busy.",
		number: func(e *entity) gpu.Value { return e.activity.FP16Ratio },
	},
	{
		names:  []string{"DCGM_FI_PROF_PIPE_INT_ACTIVE"},
		help:   "Share of time in which integer units were busy.",
		number: func(e *entity) gpu.Value { return e.activity.IntegerRatio },
	},
	{
		names:  []string{"DCGM_FI_PROF_PIPE_TENSOR_HMMA_ACTIVE"},
		help:   "Share of time in which tensor cores worked at half precision.",
		number: func(e *entity) gpu.Value { return e.activity.TensorHalfRatio },
	},
	{
		names:  []string{"DCGM_FI_PROF_PIPE_TENSOR_IMMA_ACTIVE"},
		help:   "Share of time in which tensor cores worked on integers.",
		number: func(e *entity) gpu.Value { return e.activity.TensorIntegerRatio },
	},
}

var modeFields = []*field{
	{
		names:    []string{"DCGM_FI_DEV_VGPU_LICENSE_STATUS"},
		help:     "1 if a vGPU has its licence. 0 if it lacks it, or the GPU needs none.",
		exportAs: gauge,
		number:   func(e *entity) gpu.Value { return licenseStatus(e.gpu) },
	},
	{
		names:  []string{"DCGM_FI_DEV_PERSISTENCE_MODE", "DCGM_FI_DEV_GPU_PERSISTENCE_MODE"},
		help:   "1 if persistence mode is on.",
		number: func(e *entity) gpu.Value { return flag(e.PersistenceMode) },
	},
	{
		names:  []string{"DCGM_FI_DEV_COMPUTE_MODE", "DCGM_FI_DEV_GPU_COMPUTE_MODE"},
		help:   "NVML's number for the compute mode.",
		number: func(e *entity) gpu.Value { return computeModeCode(e.ComputeMode) },
	},
	{
		names:  []string{"DCGM_FI_DEV_MIG_MODE"},
		help:   "1 if MIG mode is on.",
		number: func(e *entity) gpu.Value { return flag(e.MIGEnabled) },
	},
	{
		names:  []string{"DCGM_FI_DEV_MINOR_NUMBER", "DCGM_FI_DEV_GPU_MINOR_NUMBER"},
		help:   "The N of /dev/nvidiaN.",
		number: func(e *entity) gpu.Value { return integer(e.gpu.Minor) },
	},
	{
		names:  []string{"DCGM_FI_DEV_NVML_INDEX"},
		help:   "NVML's index of the GPU.",
		number: func(e *entity) gpu.Value { return integer(e.gpu.Index) },
	},
	{
		names:  []string{"DCGM_FI_CUDA_DRIVER_VERSION"},
		help:   "CUDA version, as 1000 x major + 10 x minor.",
		number: func(e *entity) gpu.Value { return cudaVersion(e.driver.CUDAVersion) },
	},
}

var xidFields = []*field{
	{
		names:    []string{"DCGM_FI_DEV_XID_ERRORS", "DCGM_FI_DEV_XID_ERROR", "dcgm_xid_errors"},
		help:     "Code of the last GPU error (Xid), or 0.",
		exportAs: gauge,
		series:   lastXid,
	},
	{
		names:  []string{"DCGM_EXP_XID_ERRORS_COUNT"},
		help:   "Number of GPU errors (Xids) in the last 5 minutes.",
		series: recentXids,
	},
}

var textFields = []*field{
	{
		names:    []string{"DCGM_FI_DRIVER_VERSION", "DCGM_FI_SYSTEM_DRIVER_VERSION"},
		help:     "Version of the driver, as a label.",
		exportAs: label,
		text:     func(e *entity) string { return e.driver.Version },
	},
	{
		names: []string{"DCGM_FI_DEV_NAME", "DCGM_FI_DEV_GPU_NAME"},
		help:  "The GPU's model, as a label.",
		text:  func(e *entity) string { return e.gpu.Model },
	},
	{
		names: []string{"DCGM_FI_DEV_UUID", "DCGM_FI_DEV_GPU_UUID"},
		help:  "The GPU's UUID, as a label.",
		text:  func(e *entity) string { return e.gpu.UUID },
	},
	{
		names: []string{"DCGM_FI_DEV_SERIAL", "DCGM_FI_DEV_BOARD_SERIAL"},
		help:  "The GPU's serial number, as a label.",
		text:  func(e *entity) string { return e.gpu.Serial },
	},
	{
		names: []string{"DCGM_FI_DEV_VBIOS_VERSION"},
		help:  "Version of the GPU's VBIOS, as a label.",
		text:  func(e *entity) string { return e.gpu.VBIOSVersion },
	},
	{
		names: []string{"DCGM_FI_DEV_PCI_BUSID", "DCGM_FI_DEV_PCI_BUS_ID"},
		help:  "The GPU's PCI address, as a label.",
		text:  func(e *entity) string { return busID(e.gpu.PCIBusID) },
	},
}
