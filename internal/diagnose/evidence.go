package diagnose

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
)

var sectionStart = regexp.MustCompile(`(?m)^\s*(?:GPU |<gpu id=")([0-9A-Fa-f]+:[0-9A-Fa-f]+:[0-9A-Fa-f]+\.[0-7])`)

func (c *Case) keepSections(text string) {
	if c.sections == nil {
		c.sections = map[string]string{}
	}
	starts := sectionStart.FindAllStringSubmatchIndex(text, -1)
	for i, at := range starts {
		end := len(text)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		address, _ := gpu.ParsePCIBusID(text[at[2]:at[3]])
		c.sections[address] = text[at[1]:end]
	}
}

// evidence matches the lines of a report, as text or XML, that show a check's findings, or one of them.
var evidence = map[string]*regexp.Regexp{
	"presence":                regexp.MustCompile(`GPU is lost`),
	"recovery":                regexp.MustCompile(`(?i)recovery.action|reset.(required|recommended).*yes|requires reset`),
	"ecc/uncorrected":         regexp.MustCompile(`(?i)uncorrectable[^:>]*[:>] *[1-9]`),
	"ecc/sram_threshold":      regexp.MustCompile(`(?i)threshold.exceeded.*yes`),
	"row_remap":               regexp.MustCompile(`(?i)^<?(remapped_row_)?pending.*[:> ]yes`),
	"row_remap/remap_failed":  regexp.MustCompile(`(?i)^<?remap.*failure.*[:> ]yes`),
	"row_remap/retired_pages": regexp.MustCompile(`(?i)(bit ecc|retired_count) *[:>] *[1-9]`),
	"temperature":             regexp.MustCompile(`(?i)^<?(gpu|memory).*temp.*\d C`),
	"throttle":                regexp.MustCompile(`(?i)hw.*slowdown *[:>] *active`),
	"pcie":                    regexp.MustCompile(`\dx(<|$)`),
	"fabric":                  regexp.MustCompile(`(?i)^<?(state|status|summary) *[:>]`),
}

// quoteReport gives each finding that has no lines of a log those of the report.
func (c *Case) quoteReport(g *api.GPU, events []gpu.Event) {
	for i := range g.Health.Findings {
		f := &g.Health.Findings[i]
		for _, e := range events {
			if f.Reason == string(gpu.StatusFailed) && e.Kind == gpu.EventInitFailed && e.PCIBusID == g.PCIBusID {
				f.Lines = []string{e.Line}
			}
		}
		pattern := cmp.Or(evidence[f.Check+"/"+f.Reason], evidence[f.Check])
		if pattern == nil || f.Lines != nil || f.State == health.Unknown {
			continue
		}
		f.Lines = quote(c.sections[g.PCIBusID], pattern, f.Reason == "uncorrected")
	}
}

// The headings of what is counted for one MIG slice, and of what is counted for the GPU's whole life.
var (
	sliceHeading    = regexp.MustCompile(`^(MIG Device|<mig_devices>)$`)
	lifetimeHeading = regexp.MustCompile(`^(Aggregate|Remapped Rows|<aggregate|<remapped_rows>)`)
)

// quote returns the lines that match, and are about the whole GPU.
func quote(section string, pattern *regexp.Regexp, sinceLoad bool) (lines []string) {
	const maxLines = 6
	skipBelow := -1
	for line := range strings.Lines(section) {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		if skipBelow >= 0 && indent > skipBelow {
			continue
		}
		line, skipBelow = strings.Join(strings.Fields(line), " "), -1
		if sliceHeading.MatchString(line) || sinceLoad && lifetimeHeading.MatchString(line) {
			skipBelow = indent
		} else if len(lines) < maxLines && pattern.MatchString(line) {
			lines = append(lines, line)
		}
	}
	return lines
}
