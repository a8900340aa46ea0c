package diagnose

import (
	"cmp"
	"math"
	"regexp"
	"strings"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/smireport"
)

// evidence matches the lines of a report, in text or in XML, that show a finding.
// Its keys are "check/reason", or "check" for all the other reasons of a check.
var evidence = map[string]*regexp.Regexp{
	"presence": regexp.MustCompile(`GPU is lost`),
	"recovery": regexp.MustCompile(
		`(?i)recovery.action|reset.(required|recommended).*yes|requires reset`),
	"ecc/uncorrected":         regexp.MustCompile(`(?i)uncorrectable[^:]*: [1-9]`),
	"ecc/sram_threshold":      regexp.MustCompile(`(?i)threshold.exceeded.*yes`),
	"row_remap":               regexp.MustCompile(`(?i)^(remapped_row_)?pending.* yes`),
	"row_remap/remap_failed":  regexp.MustCompile(`(?i)^remap.*failure.* yes`),
	"row_remap/retired_pages": regexp.MustCompile(`(?i)(bit ecc|retired_count) : [1-9]`),
	"temperature":             regexp.MustCompile(`(?i)^(gpu|memory).*temp.*\d C`),
	"throttle":                regexp.MustCompile(`(?i)hw.*slowdown : active`),
	"pcie":                    regexp.MustCompile(`\dx$`),
	"fabric": regexp.MustCompile(
		`(?i)^((state|status|summary) :|(bandwidth|route|access).* : (true|degraded))`),
	"inforom": regexp.MustCompile(`(?i)corrupted inforom`),
	"license": regexp.MustCompile(`(?i)^license.status`),
}

// quoteReport adds lines of nvidia-smi to each finding that quotes no lines of a log.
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

// maxLines is the most lines that are quoted for a finding.
const maxLines = 6

// The headings of what is counted for one MIG instance, and of what is counted for the GPU's whole life.
var (
	migHeading      = regexp.MustCompile(`^(MIG Device|mig_devices)$`)
	lifetimeHeading = regexp.MustCompile(`^(Aggregate|Remapped Rows|aggregate|remapped_rows)`)
)

// quote returns the lines of an outline that match, and are about the whole GPU.
// With sinceLoad, it leaves out the counters that go back further than the driver's last load.
func quote(outline string, pattern *regexp.Regexp, sinceLoad bool) []string {
	const notSkipping = math.MaxInt
	var lines []string
	skipDeeperThan := notSkipping
	for line := range strings.Lines(outline) {
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		if indent > skipDeeperThan {
			continue
		}
		skipDeeperThan = notSkipping
		text := strings.Join(strings.Fields(line), " ")
		switch {
		case migHeading.MatchString(text), sinceLoad && lifetimeHeading.MatchString(text):
			skipDeeperThan = indent
		case len(lines) < maxLines && pattern.MatchString(text):
			lines = append(lines, text)
		}
	}
	return lines
}
