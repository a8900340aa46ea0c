package smireport

// columns gives, for the fields of --query-gpu and --query-remapped-rows, their place in a report of -q.
// A word in brackets at the end is the unit that "nounits" leaves out, or "flag" for a number that means yes or no.
var columns = fieldLists(map[string]string{
	"name":           "product_name",
	"gpu_name":       "product_name",
	"uuid":           "gpu_uuid",
	"gpu_uuid":       "gpu_uuid",
	"serial":         "serial_number",
	"gpu_serial":     "serial_number",
	"vbios_version":  "vbios_version",
	"pci.bus_id":     "pci pci_bus_id",
	"gpu_bus_id":     "pci pci_bus_id",
	"index":          "index",
	"count":          "attached_gpus",
	"driver_version": "driver_version",

	"pcie.link.gen.current":    "pci pcie_generation current",
	"pcie.link.gen.gpucurrent": "pci pcie_generation current",
	"pcie.link.gen.max":        "pci pcie_generation max",
	"pcie.link.width.current":  "pci link_width current [x]",
	"pcie.link.width.max":      "pci link_width max [x]",

	"persistence_mode": "persistence_mode",
	"compute_mode":     "compute_mode",
	"mig.mode.current": "mig_mode current",
	"fan.speed":        "fan_speed [%]",
	"pstate":           "performance_state",

	"gpu_recovery_action":                      "gpu_recovery_action",
	"reset_status.reset_required":              "gpu_reset_status reset_required",
	"reset_status.drain_and_reset_recommended": "gpu_reset_status drain_and_reset_recommended",

	"clocks_event_reasons.sw_power_cap":            "clocks_event_reasons sw_power_cap",
	"clocks_event_reasons.hw_slowdown":             "clocks_event_reasons hw_slowdown",
	"clocks_event_reasons.hw_thermal_slowdown":     "clocks_event_reasons hw_thermal_slowdown",
	"clocks_event_reasons.hw_power_brake_slowdown": "clocks_event_reasons hw_power_brake_slowdown",
	"clocks_event_reasons.sw_thermal_slowdown":     "clocks_event_reasons sw_thermal_slowdown",
	"clocks_event_reasons.active":                  "active_reasons",

	"memory.total":       "fb_memory_usage total [MiB]",
	"memory.reserved":    "fb_memory_usage reserved [MiB]",
	"memory.used":        "fb_memory_usage used [MiB]",
	"memory.free":        "fb_memory_usage free [MiB]",
	"utilization.gpu":    "utilization gpu [%]",
	"utilization.memory": "utilization memory [%]",

	"ecc.mode.current":                              "ecc_mode current",
	"ecc.errors.corrected.volatile.total":           "ecc_errors volatile total_correctable",
	"ecc.errors.uncorrected.volatile.total":         "ecc_errors volatile total_uncorrectable",
	"ecc.errors.uncorrected.volatile.dram":          "ecc_errors volatile dram_uncorrectable",
	"ecc.errors.uncorrected.volatile.device_memory": "ecc_errors volatile dram_uncorrectable",
	"ecc.errors.uncorrected.volatile.sram":          "ecc_errors volatile sram_uncorrectable",
	"ecc.errors.corrected.aggregate.total":          "ecc_errors aggregate total_correctable",
	"ecc.errors.uncorrected.aggregate.total":        "ecc_errors aggregate total_uncorrectable",

	"ecc.errors.uncorrected.aggregate.sram.thresholdexceeded": "ecc_errors aggregate sram_threshold_exceeded",

	"retired_pages.single_bit_ecc.count": "retired_pages single_bit_ecc",
	"retired_pages.sbe":                  "retired_pages single_bit_ecc",
	"retired_pages.double_bit.count":     "retired_pages double_bit_ecc",
	"retired_pages.dbe":                  "retired_pages double_bit_ecc",
	"retired_pages.pending":              "retired_pages pending [flag]",
	"remapped_rows.correctable":          "remapped_rows correctable_error",
	"remapped_rows.uncorrectable":        "remapped_rows uncorrectable_error",
	"remapped_rows.pending":              "remapped_rows pending [flag]",
	"remapped_rows.failure":              "remapped_rows remapping_failure_occurred [flag]",

	"temperature.gpu":         "temperature gpu_current_temp [C]",
	"temperature.gpu.tlimit":  "temperature gpu_t_limit_temp [C]",
	"temperature.memory":      "temperature memory_current_temp [C]",
	"power.draw":              "power_readings power_draw [W]",
	"power.limit":             "power_readings power_limit [W]",
	"enforced.power.limit":    "power_readings enforced_power_limit [W]",
	"clocks.current.sm":       "clocks sm [MHz]",
	"clocks.sm":               "clocks sm [MHz]",
	"clocks.current.graphics": "clocks graphics [MHz]",
	"clocks.gr":               "clocks graphics [MHz]",
	"clocks.current.memory":   "clocks memory [MHz]",
	"clocks.mem":              "clocks memory [MHz]",

	"inforom.img":   "inforom_version image_version",
	"inforom.image": "inforom_version image_version",
	"fabric.state":  "fabric state",
	"fabric.status": "fabric status",
})

// reasonBits are the bits of clocks_event_reasons.active that a check looks at.
var reasonBits = map[string]uint64{
	"sw_power_cap":            0x4,
	"hw_slowdown":             0x8,
	"sw_thermal_slowdown":     0x20,
	"hw_thermal_slowdown":     0x40,
	"hw_power_brake_slowdown": 0x80,
}
