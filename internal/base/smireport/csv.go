package smireport

import (
	"encoding/csv"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/gputl/gputl/collector/gpu"
)

// columns gives, for the fields of --query-gpu and --query-remapped-rows, their place in a report of -q.
// A unit at the end is the one that "nounits" leaves out.
var columns = fieldLists(map[string]string{
	"name": "product_name", "gpu_name": "product_name", "uuid": "gpu_uuid", "gpu_uuid": "gpu_uuid",
	"serial": "serial_number", "gpu_serial": "serial_number", "vbios_version": "vbios_version",
	"pci.bus_id": "pci pci_bus_id", "gpu_bus_id": "pci pci_bus_id",
	"index": "index", "count": "attached_gpus", "driver_version": "driver_version",

	"pcie.link.gen.current": "pci pcie_generation current", "pcie.link.gen.gpucurrent": "pci pcie_generation current",
	"pcie.link.gen.max":       "pci pcie_generation max",
	"pcie.link.width.current": "pci link_width current [x]", "pcie.link.width.max": "pci link_width max [x]",

	"persistence_mode": "persistence_mode", "compute_mode": "compute_mode", "mig.mode.current": "mig_mode current",
	"fan.speed": "fan_speed [%]", "pstate": "performance_state",

	"gpu_recovery_action":                      "gpu_recovery_action",
	"reset_status.reset_required":              "gpu_reset_status reset_required",
	"reset_status.drain_and_reset_recommended": "gpu_reset_status drain_and_reset_recommended",

	"clocks_event_reasons.sw_power_cap":            "clocks_event_reasons sw_power_cap",
	"clocks_event_reasons.hw_slowdown":             "clocks_event_reasons hw_slowdown",
	"clocks_event_reasons.hw_thermal_slowdown":     "clocks_event_reasons hw_thermal_slowdown",
	"clocks_event_reasons.hw_power_brake_slowdown": "clocks_event_reasons hw_power_brake_slowdown",
	"clocks_event_reasons.sw_thermal_slowdown":     "clocks_event_reasons sw_thermal_slowdown",
	"clocks_event_reasons.active":                  "active_reasons",

	"memory.total": "fb_memory_usage total [MiB]", "memory.reserved": "fb_memory_usage reserved [MiB]",
	"memory.used": "fb_memory_usage used [MiB]", "memory.free": "fb_memory_usage free [MiB]",
	"utilization.gpu": "utilization gpu [%]", "utilization.memory": "utilization memory [%]",

	"ecc.mode.current":                              "ecc_mode current",
	"ecc.errors.corrected.volatile.total":           "ecc_errors volatile total_correctable",
	"ecc.errors.uncorrected.volatile.total":         "ecc_errors volatile total_uncorrectable",
	"ecc.errors.uncorrected.volatile.dram":          "ecc_errors volatile dram_uncorrectable",
	"ecc.errors.uncorrected.volatile.device_memory": "ecc_errors volatile dram_uncorrectable",
	"ecc.errors.uncorrected.volatile.sram":          "ecc_errors volatile sram_uncorrectable",
	"ecc.errors.corrected.aggregate.total":          "ecc_errors aggregate total_correctable",
	"ecc.errors.uncorrected.aggregate.total":        "ecc_errors aggregate total_uncorrectable",

	"ecc.errors.uncorrected.aggregate.sram.thresholdexceeded": "ecc_errors aggregate sram_threshold_exceeded",

	"retired_pages.single_bit_ecc.count": "retired_pages single_bit_ecc", "retired_pages.sbe": "retired_pages single_bit_ecc",
	"retired_pages.double_bit.count": "retired_pages double_bit_ecc", "retired_pages.dbe": "retired_pages double_bit_ecc",
	"retired_pages.pending":     "retired_pages pending [flag]",
	"remapped_rows.correctable": "remapped_rows correctable_error", "remapped_rows.uncorrectable": "remapped_rows uncorrectable_error",
	"remapped_rows.pending": "remapped_rows pending [flag]", "remapped_rows.failure": "remapped_rows remapping_failure_occurred [flag]",

	"temperature.gpu": "temperature gpu_current_temp [C]", "temperature.gpu.tlimit": "temperature gpu_t_limit_temp [C]",
	"temperature.memory": "temperature memory_current_temp [C]",
	"power.draw":         "power_readings power_draw [W]", "power.limit": "power_readings power_limit [W]",
	"enforced.power.limit": "power_readings enforced_power_limit [W]",
	"clocks.current.sm":    "clocks sm [MHz]", "clocks.sm": "clocks sm [MHz]",
	"clocks.current.graphics": "clocks graphics [MHz]", "clocks.gr": "clocks graphics [MHz]",
	"clocks.current.memory": "clocks memory [MHz]", "clocks.mem": "clocks memory [MHz]",

	"inforom.img": "inforom_version image_version", "inforom.image": "inforom_version image_version",
	"fabric.state": "fabric state", "fabric.status": "fabric status",
})

// reasonBits are those of clocks_event_reasons.active that a check looks at.
var reasonBits = map[string]uint64{
	"sw_power_cap": 0x4, "hw_slowdown": 0x8, "sw_thermal_slowdown": 0x20, "hw_thermal_slowdown": 0x40, "hw_power_brake_slowdown": 0x80,
}

var (
	columnName = regexp.MustCompile(`^([a-z][a-z0-9_.]*)(?: *\[[^\]]*\])?$`)
	// queryOption is the command that a paste may show, which names the columns where "noheader" left them out.
	queryOption = regexp.MustCompile(`--query-(?:gpu|remapped-rows)[= ]+["']?([A-Za-z0-9_.,]+)`)
)

// A csvLayout is the columns of nvidia-smi's CSV.
type csvLayout struct {
	names     []string
	separator rune
}

// layoutOfHeader returns the layout that a line names, or nil. A spreadsheet may have saved it with other separators.
func layoutOfHeader(line string) *csvLayout {
	layout, first := &csvLayout{separator: ','}, line
	if i := strings.IndexAny(line, ",;\t"); i >= 0 {
		layout.separator, first = rune(line[i]), line[:i]
	}
	// Prose and rows are ruled out here, which is much faster than splitting them.
	if first == "" || isDigit(first[0]) || strings.Count(first, " ") > 1 {
		return nil
	}
	// One plain word, such as "name", is too little to go by.
	weight := 0
	for _, cell := range layout.split(line) {
		name := firstGroup(columnName, strings.ToLower(cell))
		if name == "" && cell != "" {
			return nil
		}
		name = strings.Replace(name, "clocks_throttle_reasons", "clocks_event_reasons", 1)
		layout.names = append(layout.names, name)
		if columns[name] != nil {
			weight += 1 + strings.Count(name, ".") + strings.Count(name, "_")
		}
	}
	if weight < 2 {
		return nil
	}
	return layout
}

func (l *csvLayout) split(line string) []string {
	reader := csv.NewReader(strings.NewReader(line))
	reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = l.separator, true, l.separator != '\t'
	cells, _ := reader.Read() // A line that is not CSV has no cells.
	for i := range cells {
		cells[i] = strings.Join(strings.Fields(cells[i]), " ")
	}
	return cells
}

// readRow returns the GPU in a row, or nil if the line is no row.
func (l *csvLayout) readRow(line string) *part {
	cells := l.split(line)
	if len(cells) != len(l.names) || strings.Contains(line, "NVRM") {
		return nil
	}
	g := &node{}
	for i, value := range cells {
		if path := columns[l.names[i]]; path != nil {
			setColumn(g, value, path)
		}
	}
	if mask, err := strconv.ParseUint(g.text("active_reasons"), 0, 64); err == nil {
		for name, bit := range reasonBits {
			g.set(map[bool]string{true: "Active", false: "Not Active"}[mask&bit != 0], "clocks_event_reasons", name)
		}
	}
	p := newPart(formCSV, g)
	p.Device.Index = g.integer("index")
	p.quotes = []string{strings.Join(l.names, ", "), strings.Join(cells, ", ")}
	// A prompt has one cell too.
	namesGPU := p.Device.UUID != "" || p.Device.PCIBusID != "" || len(cells) > 1 && (p.Device.Index.Present() || p.Device.Model != "")
	if !namesGPU && !p.saysAnything() && !strings.Contains(line, "N/A") {
		return nil
	}
	return p
}

func setColumn(g *node, value string, path []string) {
	unit, hasUnit := strings.CutPrefix(path[len(path)-1], "[")
	if hasUnit {
		unit, path = strings.TrimSuffix(unit, "]"), path[:len(path)-1]
	}
	switch isBareNumber := value != "" && unicode.IsDigit(rune(value[len(value)-1])); {
	case !hasUnit || !isBareNumber:
	case unit == "flag" && value == "0":
		value = "No"
	case unit == "flag":
		value = "Yes"
	default:
		value = strings.Replace(value, ",", ".", 1) + " " + unit
	}
	g.set(value, path...)
}

// numberRow gives a row that names no GPU its place in the output as its index.
func numberRow(p *part, row int) {
	if !isNamed(p.Device) {
		p.Device.Index = gpu.Some(row % MaxGPUs)
	}
}

func (s *Selector) takeCSV(text string) bool {
	isAboveRows := s.layout != nil && s.in != inCSV && len(s.header) < 4096 && !isDigit(text[0])
	if isAboveRows && s.takeHeader(s.header+text, s.layout) || s.takeHeader(text, nil) {
		return true
	}
	if s.layout == nil {
		return false
	}
	separator := string(s.layout.separator)
	if strings.Trim(text, separator+" ") == "" {
		return true // A spreadsheet's empty row.
	}
	p := s.layout.readRow(text)
	if p == nil && s.partialRow != "" {
		text = s.partialRow + " " + text
		p = s.layout.readRow(text)
	}
	s.partialRow = ""
	if p == nil {
		if cells := strings.Count(text, separator) + 1; cells > 1 && cells <= len(s.layout.names) && !strings.Contains(text, "NVRM") {
			s.partialRow = text
		}
		// Some lines may stand between the command and its output, but not a whole log.
		s.misses++
		if s.misses > maxMisses {
			s.layout, s.partialRow = nil, ""
		}
		return s.partialRow != ""
	}
	s.enter(inCSV)
	numberRow(p, s.row)
	s.row, s.misses = s.row+1, 0
	s.addPart(p)
	return true
}

const maxMisses = 20

// takeHeader reads the names of the columns from a header or from the command. If the text ends with the rest of a
// line that was wrapped, before is what its start gave, and the text counts only if it gives more.
func (s *Selector) takeHeader(text string, before *csvLayout) bool {
	names := text
	if strings.Contains(text, "--query-") {
		names = firstGroup(queryOption, text)
	}
	layout := layoutOfHeader(names)
	if layout == nil || before != nil && slices.Equal(layout.names, before.names) {
		return false
	}
	s.enter(inNothing)
	s.layout, s.header, s.row, s.misses = layout, text, 0, 0
	return true
}
