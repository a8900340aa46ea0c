package smireport

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// A form is one of the ways in which nvidia-smi describes a GPU.
// Where two give the same field, the later one in this list counts.
type form int

const (
	formTable form = iota
	formLinks
	formCSV
	formQuery
	formFragment
	formComplaint
	formWarning
	formCount
)

// A part is what one form says about one GPU.
type part struct {
	Entry
	form form
	// quotes are the lines that show what is wrong, in the forms whose fields have no lines of their own.
	quotes []string
}

func newPart(f form, tree *node) *part {
	p := &part{Entry: entryOf(tree), form: f}
	if f == formQuery || errors.Is(p.Err, gpu.ErrLost) {
		return p
	}
	// The other forms have too few fields for entryOf to tell whether the GPU answers, so that is decided here.
	// Sound GPUs show an error for their power alone. A GPU that cannot tell its temperature does not answer.
	p.Err = nil
	failures := tree.countErrors()
	temperatureFailed := tree.child("temperature").countErrors() > 0 && !p.Readings.TemperatureCelsius.Present()
	fanFailed := tree.child("fan_speed").countErrors() > 0
	switch {
	case temperatureFailed && (failures > 1 || !p.saysAnything()):
		p.Err = errors.New("nvidia-smi shows errors in place of its readings")
	case failures > 1 || temperatureFailed || fanFailed:
		p.Readings.FailedCalls = failures
	}
	return p
}

// countErrors counts the values, in n and below it, that nvidia-smi could not read.
func (n *node) countErrors() int {
	if n == nil {
		return 0
	}
	total := 0
	isError := n.valueStartsWith("ERR!") || n.valueStartsWith("Unknown Error")
	if isError && n.name != "power_limit" { // The limit fails whenever the draw does.
		total++
	}
	for _, c := range n.children {
		total += c.countErrors()
	}
	return total
}

// saysAnything reports whether the part has a reading, or shows that none can be had.
func (p *part) saysAnything() bool {
	readings := p.Readings
	readings.Processes = gpu.Optional[[]gpu.Process]{} // An empty list may come from the word "Processes" in prose.
	return p.Err != nil || !reflect.ValueOf(readings).IsZero()
}

// isWhole reports whether the part is a GPU's full report.
func (p *part) isWhole() bool {
	if p.form != formQuery || p.Device.Model == "" {
		return false
	}
	return p.tree.child("processes") != nil && p.tree.child("temperature") != nil
}

// severity ranks the parts of one form about one GPU. Nothing says which of two tables is the later, or that both are
// of one machine, so the worse counts.
func (p *part) severity() int {
	r := &p.Readings
	// Each sign outweighs all those below it together.
	signs := []bool{
		p.Err != nil,
		r.RemappedRows.Failed.Or(false),
		asksForRecovery(r.RecoveryAction),
		r.ECC.Total.Uncorrected.Or(0) > 0,
		r.Fabric.State == gpu.FabricFailed,
		r.NVLink.Count(gpu.LinkInactive).Or(0) > 0,
		r.RemappedRows.Pending.Or(false),
		r.RetiredPages.Pending.Or(false),
		r.FailedCalls > 0,
		r.Throttled.HWSlowdown.Or(false),
		len(r.NVLink.Links) > 0,
	}
	rank := 0
	for _, holds := range signs {
		rank *= 2
		if holds {
			rank++
		}
	}
	return rank
}

// overlay returns a tree with the fields of both. The upper one counts where it has a value.
func overlay(lower, upper *node) *node {
	if lower == nil {
		return upper
	}
	merged := &node{name: upper.name, label: upper.label, value: upper.value}
	merged.children = slices.Clone(lower.children)
	if value := strings.Trim(upper.value, "[]"); value == "" || value == "N/A" {
		merged.value = lower.value
	}
	for _, c := range upper.children {
		i := slices.IndexFunc(lower.children, func(old *node) bool { return old.name == c.name })
		switch {
		case i < 0:
			merged.children = append(merged.children, c)
		case c.name == "processes" || c.name == "mig_device": // Their fields repeat, so names cannot match them up.
			merged.children[i] = c
		default:
			merged.children[i] = overlay(lower.children[i], c)
		}
	}
	return merged
}

// splitAtRepeats returns the GPUs in a tree. A section that comes again is another GPU's, whose heading was left out.
func splitAtRepeats(g *node) []*node {
	trees := []*node{{name: g.name, value: g.value}}
	seen := map[string]bool{}
	for _, c := range g.children {
		if seen[c.name] && c.name != "mig_device" && beginsFragment(c.name) {
			trees = append(trees, &node{name: g.name})
			clear(seen)
		}
		seen[c.name] = true
		last := trees[len(trees)-1]
		last.children = append(last.children, c)
	}
	return trees
}

// outline writes the fields that had lines of their own, as a text report has them.
func (n *node) outline(out *strings.Builder, depth int) {
	for _, c := range n.children {
		if c.label != "" {
			out.WriteString(strings.Repeat(" ", depth) + c.label)
			if c.value != "" {
				out.WriteString(" : " + c.value)
			}
			out.WriteByte('\n')
		}
		c.outline(out, depth+1)
	}
}
