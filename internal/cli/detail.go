package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

// printDetail prints all about one GPU, less what it does not report.
func printDetail(p *printer, g *api.GPU, driver *api.Driver) {
	p.line(stateStyles[g.Health.State], "%s: %s", text.Join(", ", "GPU "+text.Name(g), g.Model), g.Health.State)
	advisor{p, driver}.printFindings(g.Health, g)
	advisor{p, driver}.printShadow("It", g.Health)
	p.blank()
	printRegistration(p, g.Registration)
	field := func(label string, c cell) {
		if c.text != "" {
			p.wrap(fieldLabel(label), c)
		}
	}
	field("Status", cell{text: text.Join(": ", string(g.Status), g.StatusDetail)})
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
	list := func(parts ...string) string { return text.Join(", ", parts...) }
	count := func(format, key string, labels ...string) string {
		return text.Show(format, 1, r.Get(key, labels...))
	}
	share := func(word, key string) string { return text.Labelled(word, text.Percent(r.Get(key))) }
	clock := func(word, label string) string {
		return text.Labelled(word, text.OutOf("%.0f", 1e-6, r.Get("clock_hertz", label), r.Get("clock_max_hertz", label), "MHz"))
	}
	errors := func(key string) string {
		return list(count("%.0f corrected", key, "corrected"), count("%.0f uncorrected", key, "uncorrected"))
	}
	repairs := func(key string) string {
		return list(count("%.0f for corrected errors", key, "corrected"), count("%.0f for uncorrected", key, "uncorrected"))
	}
	link := func(prefix string) string {
		return text.Join(" ", count("Gen%.0f", prefix+"generation"), count("x%.0f", prefix+"width"))
	}
	return [][2]string{
		{"UUID", g.UUID},
		{"Board", list(g.Architecture, text.Labelled("serial", g.Serial), text.Labelled("VBIOS", g.VBIOSVersion))},
		{"Place", list(g.PCIBusID, text.Labelled("minor", g.Minor.String()), text.Labelled("NUMA node", g.NUMANode.String()))},
		{"Use", list(share("GPU", "utilization_ratio"), share("memory", "memory_busy_ratio"),
			share("encoder", "encoder_utilization_ratio"), share("decoder", "decoder_utilization_ratio"))},
		{"Activity", list(share("SM", "sm_active_ratio"), share("occupancy", "sm_occupancy_ratio"),
			share("tensor", "tensor_active_ratio"), share("DRAM", "dram_active_ratio"))},
		{"Memory", list(text.Memory(r, "memory_"), text.Labelled("BAR1", text.Memory(r, "bar1_")))},
		{"Temperature", list(count("%.0f°C", "temperature_celsius"), count("memory %.0f°C", "memory_temperature_celsius"),
			count("margin %.0f°C", "temperature_margin_celsius"), count("slowdown at %.0f°C", "temperature_limit_celsius", "slowdown"))},
		{"Fans", text.NonZero(r, "fan_speed_ratio", func(_ string, v float64) string { return fmt.Sprintf("%.0f%%", 100*v) })},
		{"Power", list(text.Power(r), count("state P%.0f", "performance_state"))},
		{"Clocks", list(clock("SM", "sm"), clock("memory", "memory"))},
		{"Throttled", text.Set(r, "throttled")},
		{"PCIe", list(link("pcie_"), text.Labelled("at best", link("pcie_max_")), count("%.0f replays", "pcie_replays"))},
		{"NVLinks", text.NonZero(r, "nvlink_links", func(state string, n float64) string { return fmt.Sprintf("%.0f %s", n, state) })},
		{"Fabric", list(text.Set(r, "fabric_state"), text.Set(r, "fabric_health"))},
		{"ECC errors", list(text.Either(r.Get("ecc_enabled"), "", "ECC is off"), errors("ecc_errors"))},
		{"SRAM", text.Either(r.Get("ecc_sram_threshold_exceeded"), "past NVIDIA's threshold of errors", "")},
		{"Remapped rows", list(repairs("remapped_rows"), text.Either(r.Get("row_remap_pending"), "remap pending", ""), text.Either(r.Get("row_remap_failed"), "remap failed", ""))},
		{"Retired pages", list(repairs("retired_pages"), text.Either(r.Get("page_retirement_pending"), "retirement pending", ""))},
		{"Xids", text.NonZero(r, "xid_errors", func(code string, n float64) string { return fmt.Sprintf("%.0f of Xid %s", n, code) })},
		{"Recovery", text.Set(r, "recovery_action")},
		{"Modes", list(text.Labelled("persistence", text.Either(r.Get("persistence_mode"), "on", "off")), text.Labelled("compute", text.Set(r, "compute_mode")),
			text.Labelled("MIG", text.Either(r.Get("mig_enabled"), "on", "off")), text.Either(r.Get("display_active"), "display active", ""))},
	}
}

func printSlices(p *printer, instances []api.MIGInstance) {
	var rows [][]cell
	for _, m := range instances {
		rows = append(rows, cells(strconv.Itoa(m.GPUInstance), text.OrDash(m.Profile), text.OrDash(text.Memory(m.Readings, "mig_memory_")),
			text.OrDash(text.Percent(m.Readings.Get("mig_sm_active_ratio")))))
	}
	p.section([]string{"SLICE", "PROFILE", "MEMORY", "SM"}, rows, 1)
}

func printProcesses(p *printer, processes []api.Process) {
	var rows [][]cell
	for _, process := range processes {
		rows = append(rows, cells(strconv.Itoa(process.PID), text.OrDash(process.GPUInstance.String()),
			text.OrDash(text.MiB(process.MemoryUsedBytes)), text.OrDash(process.Name)))
	}
	p.section([]string{"PID", "SLICE", "MEMORY", "NAME"}, rows, 3)
}
