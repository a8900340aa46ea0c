package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/render/text"
)

var stateStyles = map[health.State]style{health.Healthy: green, health.Degraded: yellow, health.Unknown: yellow, health.Unhealthy: red}

func stateCell(s health.State) cell { return cell{string(s), stateStyles[s]} }

// exitFor is the outcome of "check" and "diagnose".
func exitFor(s health.State) error {
	switch s {
	case health.Healthy, health.Degraded:
		return nil
	case health.Unhealthy:
		return exit{status: 1}
	}
	return exit{status: 2}
}

// An advisor prints findings with what to do about them.
type advisor struct {
	*printer
	// live is the driver of the gputld that holds the findings, or nil if there is none.
	live *api.Driver
}

// printAll prints the node's findings and then each GPU's. GPUs with the very same are named together.
func (a advisor) printAll(list api.GPUList) {
	if len(list.Node.Findings) > 0 {
		own := text.Own(list.Node)
		a.blank()
		a.line(stateStyles[own.State], "Node: %s", own.State)
		a.printFindings(own, nil)
	}
	gpus := slices.DeleteFunc(text.WorstFirst(list), func(g *api.GPU) bool {
		return len(g.Health.Findings) == 0 || text.OnlyLacksDriver(list, g)
	})
	for len(gpus) > 0 {
		first, names := gpus[0], []string{}
		gpus = slices.DeleteFunc(gpus, func(g *api.GPU) bool {
			same := g == first || first.Health.Action != health.ResetGPU && sameFindings(g.Health, first.Health)
			if same {
				names = append(names, text.Name(g))
			}
			return same
		})
		a.blank()
		if len(names) > 1 {
			a.line(stateStyles[first.Health.State], "GPUs %s: %s", strings.Join(names, ", "), first.Health.State)
			a.printFindings(first.Health, &api.GPU{UUID: "ID"})
			continue
		}
		place := text.ShortModel(first.Model)
		if first.PCIBusID != names[0] {
			place = text.Join(", ", place, first.PCIBusID)
		}
		if place != "" {
			place = "(" + place + ")"
		}
		a.line(stateStyles[first.Health.State], "%s: %s", text.Join(" ", "GPU", names[0], place), first.Health.State)
		a.printFindings(first.Health, first)
	}
	a.printShadow("Node", list.Node)
	for i := range list.GPUs {
		a.printShadow("GPU "+text.Name(&list.GPUs[i]), list.GPUs[i].Health)
	}
}

func (a advisor) printShadow(of string, v health.Verdict) {
	for _, f := range v.Shadow {
		a.blank()
		a.line(dim, "%s would be %s, but check %s is in the shadow: %s", of, f.State, f.Check, f.Message)
	}
}

func sameFindings(a, b health.Verdict) bool {
	return slices.EqualFunc(a.Findings, b.Findings, func(f, g health.Finding) bool {
		return f.Reason == g.Reason && f.State == g.State && f.Message == g.Message && slices.Equal(f.Lines, g.Lines)
	})
}

// printFindings prints a verdict's evidence and next step. The GPU is nil for the node's own.
func (a advisor) printFindings(v health.Verdict, g *api.GPU) {
	for _, f := range v.Findings {
		about := f.Check + "/" + f.Reason
		if f.State != v.State {
			about += ", " + string(f.State)
		}
		if !f.Since.IsZero() {
			about += ", since " + text.When(f.Since)
		}
		a.wrap("  - ", cell{text: fmt.Sprintf("%s (%s)", f.Message, about)})
		for _, line := range f.Lines {
			a.wrap("      | ", cell{line, dim})
		}
	}
	if len(v.Findings) == 0 {
		return
	}
	step, command := text.NextStep(v, g, a.live)
	a.wrap("  Next: ", cell{step, bold})
	if command != "" { // It is never wrapped, so that it can be copied.
		a.write("        " + safe(command) + "\n")
	}
}
