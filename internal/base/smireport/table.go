package smireport

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// These are matched against the table with its line ends removed, since people paste it wrapped or on one line.
var (
	// tableRow matches the two or three lines of a GPU. The groups are its index, its name, its address, the ECC cell,
	// and then the cells with fan, memory and utilisation, and the one with the MIG mode.
	tableRow = regexp.MustCompile(`\|\s*(\d{1,3})\s+([A-Za-z][^|]*?)\s*\|\s*([0-9A-Fa-f]+:[0-9A-Fa-f]+:[0-9A-Fa-f]+\.[0-7]|N/A|ERR!)[^|]*\|([^|]*)\|` +
		`(?:\s*\|([^|]*/[^|]*)\|([^|]*)\|([^|]*)\|(?:\s*\|\s*\|\s*\|([^|]*)\|)?)?`)
	nameCell     = regexp.MustCompile(`^(.*?)\s*(On|Off|TCC|WDDM|MCDM|N/A|ERR!)?$`)
	fanCell      = regexp.MustCompile(`^\s*(\d+%|N/A|ERR!)\s*(-?\d+C|N/A|ERR!)\s*(P\d+|N/A|ERR!)\s*(\d+W|N/A|ERR!)\s*/\s*(\d+W|N/A|ERR!)`)
	memoryCell   = regexp.MustCompile(`(\d+MiB|N/A|ERR!)\s*/\s*(\d+MiB|N/A|ERR!)`)
	useCell      = regexp.MustCompile(`^\s*(\d+%|N/A|ERR!)`)
	tableDriver  = regexp.MustCompile(`(?:Driver|KMD)\s+Version:\s*([\d.]+)`)
	tableCUDA    = regexp.MustCompile(`CUDA(?:\s+UMD)?\s+Version:\s*([\d.]+)`)
	processTable = regexp.MustCompile(`\|\s*Processes:.*?(?:NVIDIA-SMI|$)`)
)

var errUnreadableTable = errors.New("nvidia-smi's table shows ERR! in a row that cannot be read; was it edited?")

// readTable gives add each GPU of the table that nvidia-smi prints with no arguments.
func readTable(text string, add func(*part)) (driver gpu.Driver, err error) {
	// A process chooses its own name, so nothing in the list of processes counts.
	text = processTable.ReplaceAllString(strings.ReplaceAll(text, "\n", ""), "")
	driver.Version, driver.CUDAVersion = firstGroup(tableDriver, text), firstGroup(tableCUDA, text)
	unread := strings.Count(text, "ERR!")
	for _, cells := range tableRow.FindAllStringSubmatch(text, -1) {
		add(tablePart(cells))
		unread -= strings.Count(cells[0], "ERR!")
		if strings.Contains(cells[5], "ERR!") && !fanCell.MatchString(cells[5]) {
			err = errUnreadableTable
		}
	}
	if unread > 0 {
		err = errUnreadableTable
	}
	return driver, err
}

func tablePart(cells []string) *part {
	g := &node{}
	name := nameCell.FindStringSubmatch(cells[2])
	if name != nil {
		g.set(strings.Join(strings.Fields(name[1]), " "), "product_name")
		g.set(map[string]string{"On": "Enabled", "Off": "Disabled"}[name[2]], "persistence_mode")
	}
	g.value = cells[3]
	g.set(strings.TrimSpace(cells[4]), "ecc_errors", "volatile", "total_uncorrectable")
	if values := fanCell.FindStringSubmatch(cells[5]); values != nil {
		g.set(values[1], "fan_speed")
		g.set(values[2], "temperature", "gpu_current_temp")
		g.set(values[3], "performance_state")
		g.set(values[4], "power_readings", "power_draw")
		g.set(values[5], "power_readings", "power_limit")
	}
	if values := memoryCell.FindStringSubmatch(cells[6]); values != nil {
		g.set(values[1], "fb_memory_usage", "used")
		g.set(values[2], "fb_memory_usage", "total")
	}
	g.set(firstGroup(useCell, cells[7]), "utilization", "gpu")
	g.set(strings.TrimSpace(cells[8]), "mig_mode", "current")

	p := newPart(formTable, g)
	index, _ := strconv.Atoi(cells[1]) // It is digits.
	p.Device.Index = gpu.Some(index)
	for _, line := range [][]string{{cells[1] + " " + cells[2], cells[3], cells[4]}, cells[5:8]} {
		p.quotes = append(p.quotes, strings.Join(strings.Fields(strings.Join(line, " | ")), " "))
	}
	return p
}

func firstGroup(pattern *regexp.Regexp, text string) string {
	if match := pattern.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}
