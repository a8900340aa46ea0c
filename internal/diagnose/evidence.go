package diagnose

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/smireport"
)

// evidence matches the lines of a report, by their names in text or in XML, that show a check's findings, or one of them.
var evidence = map[string]*regexp.Regexp{
	"presence":                regexp.MustCompile(`GPU is lost`),
	"recovery":                regexp.MustCompile(`(?i)recovery.action|reset.(required|recommended).*yes|requires reset`),
	"ecc/uncorrected":         regexp.MustCompile(`(?i)uncorrectable[^:]*: [1-9]`),
	"ecc/sram_threshold":      regexp.MustCompile(`(?i)threshold.exceeded.*yes`),
	"row_remap":               regexp.MustCompile(`(?i)^(remapped_row_)?pending.* yes`),
	"row_remap/remap_failed":  regexp.MustCompile(`(?i)^remap.*failure.* yes`),
	"row_remap/retired_pages": regexp.MustCompile(`(?i)(bit ecc|retired_count) : [1-9]`),
	"temperature":             regexp.MustCompile(`(?i)^(gpu|memory).*temp.*\d C`),
	"throttle":                regexp.MustCompile(`(?i)hw.*slowdown : active`),
	"pcie":                    regexp.MustCompile(`\dx$`),
	"fabric":                  regexp.MustCompile(`(?i)^((state|status|summary) :|(bandwidth|route|access).* : (true|degraded))`),
	"inforom":                 regexp.MustCompile(`(?i)corrupted inforom`),
	"license":                 regexp.MustCompile(`(?i)^license.status`),
}

// quoteReport gives each finding that has no lines of a log those of nvidia-smi.
func quoteReport(g *api.GPU, pasted *smireport.PastedGPU) {
	if g == nil {
		return
	}
	for i := range g.Health.Findings {
		f := &g.Health.Findings[i]
		if f.Lines != nil || f.State == health.Unknown {
			continue
		}
		if pattern := cmp.Or(evidence[f.Check+"/"+f.Reason], evidence[f.Check]); pattern != nil {
			f.Lines = quote(pasted.Outline, pattern, f.Reason == "uncorrected")
		}
		if f.Lines == nil {
			f.Lines = pasted.Quotes[:min(len(pasted.Quotes), maxLines)]
		}
	}
}

// maxLines is the most that are quoted for a finding.
const maxLines = 6

// The headings of what is counted for one MIG slice, and of what is counted for the GPU's whole life.
var (
	sliceHeading    = regexp.MustCompile(`^(MIG Device|mig_devices)$`)
	lifetimeHeading = regexp.MustCompile(`^(Aggregate|Remapped Rows|aggregate|remapped_rows)`)
)

// quote returns the lines that match, and are about the whole GPU.
func quote(section string, pattern *regexp.Regexp, sinceLoad bool) (lines []string) {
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
