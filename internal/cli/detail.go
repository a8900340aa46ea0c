package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/display"
)

// printDetail prints all about one GPU, less what it does not report.
func printDetail(p *printer, g *api.GPU, driver *api.Driver) {
	p.line(stateStyles[g.Health.State], "%s: %s", display.Join(", ", "GPU "+display.Name(g), g.Model), g.Health.State)
	advisor{p, driver}.printFindings(g.Health, g)
	advisor{p, driver}.printShadow("It", g.Health)
	p.blank()
	printRegistration(p, g.Registration)
	field := func(label string, c cell) {
		if c.text != "" {
			p.wrap(fieldLabel(label), c)
		}
	}
	field("Status", cell{text: display.Join(": ", string(g.Status), g.StatusDetail)})
	for _, f := range details(g) {
		field(f[0], cell{text: f[1]})
	}
	if g.Policy != nil {
		field("Eligible for", cell{text: cmp.Or(strings.Join(g.EligibleFor(), ", "), "no pool")})
		for _, a := range g.Policy.Advice {
			field("Advice", cell{text: a.Message + " (" + a.Rule + ")"})
		}
	}
	printWorkloads(p, *g)
	printSlices(p, g.MIGInstances)
	printProcesses(p, g.Processes)
}

func fieldLabel(label string) string { return fmt.Sprintf("  %-15s", label) }

func details(g *api.GPU) [][2]string {
	r := g.Readings
	list := func(parts ...string) string { return display.Join(", ", parts...) }
	count := func(format, key string, labels ...string) string {
		return display.Show(format, 1, r.Get(key, labels...))
	}
	share := func(word, key string) string { return display.Labelled(word, display.Percent(r.Get(key))) }
	clock := func(word, label string) string {
		return display.Labelled(word, display.OutOf("%.0f", 1e-6, r.Get("clock_hertz", label), r.Get("clock_max_hertz", label), "MHz"))
	}
	errors := func(key string) string {
		return list(count("%.0f corrected", key, "corrected"), count("%.0f uncorrected", key, "uncorrected"))
	}
	repairs := func(key string) string {
		return list(count("%.0f for corrected errors", key, "corrected"), count("%.0f for uncorrected", key, "uncorrected"))
	}
	link := func(prefix string) string {
		return display.Join(" ", count("Gen%.0f", prefix+"generation"), count("x%.0f", prefix+"width"))
	}
	return [][2]string{
		{"UUID", g.UUID},
		{"Board", list(g.Architecture, display.Labelled("serial", g.Serial), display.Labelled("VBIOS", g.VBIOSVersion))},
		{"Place", list(g.PCIBusID, display.Labelled("minor", g.Minor.String()), display.Labelled("NUMA node", g.NUMANode.String()))},
		{"Use", list(share("GPU", "utilization_ratio"), share("memory", "memory_busy_ratio"),
			share("encoder", "encoder_utilization_ratio"), share("decoder", "decoder_utilization_ratio"))},
		{"Activity", list(share("SM", "sm_active_ratio"), share("occupancy", "sm_occupancy_ratio"),
			share("tensor", "tensor_active_ratio"), share("DRAM", "dram_active_ratio"))},
		{"Memory", list(display.Memory(r, "memory_"), display.Labelled("BAR1", display.Memory(r, "bar1_")))},
		{"Temperature", list(count("%.0f°C", "temperature_celsius"), count("memory %.0f°C", "memory_temperature_celsius"),
			count("margin %.0f°C", "temperature_margin_celsius"), count("slowdown at %.0f°C", "temperature_limit_celsius", "slowdown"))},
		{"Fans", display.NonZero(r, "fan_speed_ratio", func(_ string, v float64) string { return fmt.Sprintf("%.0f%%", 100*v) })},
		{"Power", list(display.Power(r), count("state P%.0f", "performance_state"))},
		{"Clocks", list(clock("SM", "sm"), clock("memory", "memory"))},
		{"Throttled", display.Set(r, "throttled")},
		{"PCIe", list(link("pcie_"), display.Labelled("at best", link("pcie_max_")), count("%.0f replays", "pcie_replays"))},
		{"NVLinks", display.NonZero(r, "nvlink_links", func(state string, n float64) string { return fmt.Sprintf("%.0f %s", n, state) })},
		{"Fabric", list(display.Set(r, "fabric_state"), display.Set(r, "fabric_health"))},
		{"ECC errors", list(display.Either(r.Get("ecc_enabled"), "", "ECC is off"), errors("ecc_errors"))},
		{"SRAM", display.Either(r.Get("ecc_sram_threshold_exceeded"), "past NVIDIA's threshold of errors", "")},
		{"Remapped rows", list(repairs("remapped_rows"), display.Either(r.Get("row_remap_pending"), "remap pending", ""), display.Either(r.Get("row_remap_failed"), "remap failed", ""))},
		{"Retired pages", list(repairs("retired_pages"), display.Either(r.Get("page_retirement_pending"), "retirement pending", ""))},
		{"Xids", display.NonZero(r, "xid_errors", func(code string, n float64) string { return fmt.Sprintf("%.0f of Xid %s", n, code) })},
		{"Recovery", display.Set(r, "recovery_action")},
		{"Modes", list(display.Labelled("persistence", display.Either(r.Get("persistence_mode"), "on", "off")), display.Labelled("compute", display.Set(r, "compute_mode")),
			display.Labelled("MIG", display.Either(r.Get("mig_enabled"), "on", "off")), display.Either(r.Get("display_active"), "display active", ""))},
	}
}

func printSlices(p *printer, instances []api.MIGInstance) {
	var rows [][]cell
	for _, m := range instances {
		rows = append(rows, cells(strconv.Itoa(m.GPUInstance), display.OrDash(m.Profile), display.OrDash(display.Memory(m.Readings, "mig_memory_")),
			display.OrDash(display.Percent(m.Readings.Get("mig_sm_active_ratio")))))
	}
	p.section([]string{"SLICE", "PROFILE", "MEMORY", "SM"}, rows, 1)
}

func printProcesses(p *printer, processes []api.Process) {
	var rows [][]cell
	for _, process := range processes {
		rows = append(rows, cells(strconv.Itoa(process.PID), display.OrDash(process.GPUInstance.String()),
			display.OrDash(display.MiB(process.MemoryUsedBytes)), display.OrDash(process.Name)))
	}
	p.section([]string{"PID", "SLICE", "MEMORY", "NAME"}, rows, 3)
}
