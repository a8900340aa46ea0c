package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/smireport"
)

// maxNotes bounds the notes of one kind.
const maxNotes = 50

// notes are sentences, each of which stands once.
type notes struct {
	kept    []string
	dropped int
}

func (n *notes) add(format string, args ...any) {
	switch note := fmt.Sprintf(format, args...); {
	case slices.Contains(n.kept, note):
	case len(n.kept) < maxNotes:
		n.kept = append(n.kept, note)
	default:
		n.dropped++
	}
}

func (n *notes) all() []string {
	if n.dropped > 0 {
		return append(slices.Clip(n.kept), fmt.Sprintf("%s left out.", counted(n.dropped, "more note is", "more notes are")))
	}
	return n.kept
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

// excerpt quotes the start of a line of the input.
func excerpt(line string) string {
	const maxRunes = 160
	if runes := []rune(line); len(runes) > maxRunes {
		line = string(runes[:maxRunes]) + "..."
	}
	return `"` + line + `"`
}

// subjects are what a full report shows, each with a test of whether a GPU's readings have it.
var subjects = []struct {
	name  string
	shown func(*gpu.Readings) bool
}{
	{"the driver's requests for a reset", func(r *gpu.Readings) bool { return r.RecoveryAction != "" }},
	{"ECC errors", func(r *gpu.Readings) bool { return r.ECC.Total.Uncorrected.Present() }},
	{"remapped rows", func(r *gpu.Readings) bool { return r.RemappedRows.Failed.Present() || r.RetiredPages.Pending.Present() }},
	{"temperature limits", func(r *gpu.Readings) bool {
		return r.TemperatureMarginCelsius.Present() || r.TemperatureCelsius.Present() && r.TemperatureLimits.Slowdown.Present()
	}},
	{"slowdown", func(r *gpu.Readings) bool { return r.Throttled.HWSlowdown.Present() }},
	{"the PCIe link", func(r *gpu.Readings) bool { return r.PCIe.Width.Present() }},
	{"the fabric", func(r *gpu.Readings) bool { return r.Fabric.State != "" }},
}

// addGaps says what the parts of a report do not show.
func (n *notes) addGaps(gpus []smireport.PastedGPU) {
	var missing []string
	for _, subject := range subjects {
		lacksIt := func(g smireport.PastedGPU) bool { return !g.Whole && g.Err == nil && !subject.shown(&g.Readings) }
		if slices.ContainsFunc(gpus, lacksIt) {
			missing = append(missing, subject.name)
		}
	}
	if len(missing) > 0 {
		n.add("This is not a full report, so these could not be checked on every GPU: %s. nvidia-smi -q shows them.", strings.Join(missing, ", "))
	}
	for _, g := range gpus {
		if strings.Contains(strings.Join(g.Quotes, " "), "ERR!") && g.Err == nil && g.Readings.FailedCalls == 0 {
			n.add("GPU %s shows ERR! for one reading. Some sound GPUs do that, and nvidia-smi -q would tell more.", g.Device.Index)
		}
		if g.Readings.NVLink.Count(gpu.LinkInactive).Or(0) > 0 {
			n.add("Inactive NVLinks are no fault where all GPUs have as many, or on a card that lacks a bridge.")
		}
	}
}
