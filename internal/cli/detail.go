package cli

import (
	"fmt"
	"strconv"

	"github.com/gputl/gputl/internal/api"
)

// printDetail prints all about one GPU, less what it does not report.
func printDetail(p *printer, g *api.GPU, driver *api.Driver) {
	p.line(stateStyles[g.Health.State], "%s: %s", join(", ", "GPU "+name(g), g.Model), g.Health.State)
	advisor{p, driver}.printFindings(g.Health, g)
	p.blank()
	field := func(label string, c cell) {
		if c.text != "" {
			p.wrap(fmt.Sprintf("  %-15s", label), c)
		}
	}
	field("Status", cell{text: join(": ", string(g.Status), g.StatusDetail)})
	for _, f := range details(g) {
		field(f[0], cell{text: f[1]})
	}
	printSlices(p, g.MIGInstances)
	printProcesses(p, g.Processes)
}

func details(g *api.GPU) [][2]string {
	r := g.Readings
	list := func(parts ...string) string { return join(", ", parts...) }
	count := func(format, key string, labels ...string) string { return show(format, 1, r.Get(key, labels...)) }
	share := func(word, key string) string { return labelled(word, percent(r.Get(key))) }
	clock := func(word, label string) string {
		return labelled(word, outOf("%.0f", 1e-6, r.Get("clock_hertz", label), r.Get("clock_max_hertz", label), "MHz"))
	}
	errors := func(key string) string {
		return list(count("%.0f corrected", key, "corrected"), count("%.0f uncorrected", key, "uncorrected"))
	}
	repairs := func(key string) string {
		return list(count("%.0f for corrected errors", key, "corrected"), count("%.0f for uncorrected", key, "uncorrected"))
	}
	link := func(prefix string) string {
		return join(" ", count("Gen%.0f", prefix+"generation"), count("x%.0f", prefix+"width"))
	}
	return [][2]string{
		{"UUID", g.UUID},
		{"Board", list(g.Architecture, labelled("serial", g.Serial), labelled("VBIOS", g.VBIOSVersion))},
		{"Place", list(g.PCIBusID, labelled("minor", g.Minor.String()), labelled("NUMA node", g.NUMANode.String()))},
		{"Use", list(share("GPU", "utilization_ratio"), share("memory", "memory_busy_ratio"),
			share("encoder", "encoder_utilization_ratio"), share("decoder", "decoder_utilization_ratio"))},
		{"Activity", list(share("SM", "sm_active_ratio"), share("occupancy", "sm_occupancy_ratio"),
			share("tensor", "tensor_active_ratio"), share("DRAM", "dram_active_ratio"))},
		{"Memory", list(memory(r, "memory_"), labelled("BAR1", memory(r, "bar1_")))},
		{"Temperature", list(count("%.0f°C", "temperature_celsius"), count("memory %.0f°C", "memory_temperature_celsius"),
			count("margin %.0f°C", "temperature_margin_celsius"), count("slowdown at %.0f°C", "temperature_limit_celsius", "slowdown"))},
		{"Fans", nonZero(r, "fan_speed_ratio", func(_ string, v float64) string { return fmt.Sprintf("%.0f%%", 100*v) })},
		{"Power", list(power(r), count("state P%.0f", "performance_state"))},
		{"Clocks", list(clock("SM", "sm"), clock("memory", "memory"))},
		{"Throttled", set(r, "throttled")},
		{"PCIe", list(link("pcie_"), labelled("at best", link("pcie_max_")), count("%.0f replays", "pcie_replays"))},
		{"NVLinks", nonZero(r, "nvlink_links", func(state string, n float64) string { return fmt.Sprintf("%.0f %s", n, state) })},
		{"Fabric", list(set(r, "fabric_state"), set(r, "fabric_health"))},
		{"ECC errors", list(either(r.Get("ecc_enabled"), "", "ECC is off"), errors("ecc_errors"))},
		{"SRAM", either(r.Get("ecc_sram_threshold_exceeded"), "past NVIDIA's threshold of errors", "")},
		{"Remapped rows", list(repairs("remapped_rows"), either(r.Get("row_remap_pending"), "remap pending", ""), either(r.Get("row_remap_failed"), "remap failed", ""))},
		{"Retired pages", list(repairs("retired_pages"), either(r.Get("page_retirement_pending"), "retirement pending", ""))},
		{"Xids", nonZero(r, "xid_errors", func(code string, n float64) string { return fmt.Sprintf("%.0f of Xid %s", n, code) })},
		{"Recovery", set(r, "recovery_action")},
		{"Modes", list(labelled("persistence", either(r.Get("persistence_mode"), "on", "off")), labelled("compute", set(r, "compute_mode")),
			labelled("MIG", either(r.Get("mig_enabled"), "on", "off")), either(r.Get("display_active"), "display active", ""))},
	}
}

func printSlices(p *printer, instances []api.MIGInstance) {
	var rows [][]cell
	for _, m := range instances {
		rows = append(rows, cells(strconv.Itoa(m.GPUInstance), orDash(m.Profile), orDash(memory(m.Readings, "mig_memory_")),
			orDash(percent(m.Readings.Get("mig_sm_active_ratio")))))
	}
	if len(rows) > 0 {
		p.blank()
		p.table([]string{"SLICE", "PROFILE", "MEMORY", "SM"}, rows, 1)
	}
}

func printProcesses(p *printer, processes []api.Process) {
	var rows [][]cell
	for _, process := range processes {
		rows = append(rows, cells(strconv.Itoa(process.PID), orDash(process.GPUInstance.String()),
			orDash(show("%.0f MiB", 1.0/(1<<20), process.MemoryUsedBytes)), orDash(process.Name)))
	}
	if len(rows) > 0 {
		p.blank()
		p.table([]string{"PID", "SLICE", "MEMORY", "NAME"}, rows, 3)
	}
}
