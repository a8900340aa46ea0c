package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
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

// worstFirst returns the GPUs by falling state, and else in their order.
func worstFirst(list api.GPUList) []*api.GPU {
	gpus := make([]*api.GPU, len(list.GPUs))
	for i := range gpus {
		gpus[i] = &list.GPUs[i]
	}
	slices.SortStableFunc(gpus, func(a, b *api.GPU) int { return b.Health.State.Compare(a.Health.State) })
	return gpus
}

// summary is the node's state in one line.
func summary(list api.GPUList) string {
	var parts []string
	for _, state := range []health.State{health.Unhealthy, health.Unknown, health.Degraded, health.Healthy} {
		n := 0
		for i := range list.GPUs {
			if list.GPUs[i].Health.State == state {
				n++
			}
		}
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", state))
		}
	}
	return join(" ", "Node is "+string(list.Node.State)+".", labelled("GPUs:", strings.Join(parts, ", ")))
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
		own := health.Verdict{State: list.Node.Findings[0].State, Action: list.Node.Findings[0].Action, Findings: list.Node.Findings}
		a.blank()
		a.line(stateStyles[own.State], "Node: %s", own.State)
		a.printFindings(own, nil)
	}
	gpus := slices.DeleteFunc(worstFirst(list), func(g *api.GPU) bool {
		// What the node's finding says of the driver need not be said again for each GPU.
		return len(g.Health.Findings) == 0 || list.Driver.Error != nil && len(g.Health.Findings) == 1 && g.Health.State == health.Unknown
	})
	for len(gpus) > 0 {
		first, names := gpus[0], []string{}
		gpus = slices.DeleteFunc(gpus, func(g *api.GPU) bool {
			same := g == first || first.Health.Action != health.ResetGPU && sameFindings(g.Health, first.Health)
			if same {
				names = append(names, name(g))
			}
			return same
		})
		a.blank()
		if len(names) > 1 {
			a.line(stateStyles[first.Health.State], "GPUs %s: %s", strings.Join(names, ", "), first.Health.State)
			a.printFindings(first.Health, &api.GPU{UUID: "ID"})
			continue
		}
		place := shortModel(first.Model)
		if first.PCIBusID != names[0] {
			place = join(", ", place, first.PCIBusID)
		}
		if place != "" {
			place = "(" + place + ")"
		}
		a.line(stateStyles[first.Health.State], "%s: %s", join(" ", "GPU", names[0], place), first.Health.State)
		a.printFindings(first.Health, first)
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
			about += ", since " + when(f.Since)
		}
		a.wrap("  - ", cell{text: fmt.Sprintf("%s (%s)", f.Message, about)})
		for _, line := range f.Lines {
			a.wrap("      | ", cell{line, dim})
		}
	}
	if len(v.Findings) == 0 {
		return
	}
	step, command := a.nextStep(v, g)
	a.wrap("  Next: ", cell{step, bold})
	if command != "" { // It is never wrapped, so that it can be copied.
		a.write("        " + safe(command) + "\n")
	}
}

func (a advisor) resetCommand(g *api.GPU) string {
	switch {
	case g == nil || g.PCIBusID == "":
		return ""
	case a.live == nil || a.live.Saved:
		return "nvidia-smi --gpu-reset -i " + g.PCIBusID
	case a.live.Source == "sim": // A real GPU may have this address.
		return "gputl sim heal " + name(g)
	}
	return "gputl pause -- nvidia-smi --gpu-reset -i " + g.PCIBusID
}

func when(t time.Time) string { return t.Local().Format(time.DateTime) }

// nextStep returns what to do about a verdict that has findings, and perhaps a command for it.
func (a advisor) nextStep(v health.Verdict, g *api.GPU) (step, command string) {
	id, check := health.NodeID, v.Findings[0].Check
	if g != nil {
		id = name(g)
	}
	withDaemon := func(step, then, command string) (string, string) {
		if a.live == nil {
			return step, ""
		}
		return step + " " + then, "gputl " + command + " " + id
	}
	switch {
	case v.Action == health.RestartApp:
		return "Restart the program.", ""
	case v.Action == health.CheckDriver && check == "fabric":
		return "Check that nvidia-fabricmanager runs and has the driver's version, and read its log.", ""
	case v.Action == health.CheckDriver:
		return "Check that the driver is installed and loaded: run nvidia-smi, and look for NVRM in the kernel log.", ""
	case v.Action == health.ResetGPU:
		return "Stop what runs on the GPU, and reset it. If that fails, reboot.", a.resetCommand(g)
	case v.Action == health.RebootNode && g == nil:
		return "Drain and reboot the node.", ""
	case v.Action == health.RebootNode && g.Status == gpu.StatusMissing:
		return withDaemon("Drain and reboot the node.", "If the GPU was removed on purpose:", "forget")
	case v.Action == health.RebootNode:
		return "Drain and reboot the node. If that does not help, cut its power and reseat the card.", ""
	case v.Action == health.InspectHardware:
		return withDaemon("Have the machine inspected: "+whereToLook(check)+".", "Then:", "clear")
	case v.Action == health.ReplaceGPU:
		return join(" ", "Replace the GPU.", labelled("Its serial number is", serialOf(g)), "The vendor will ask for the output of nvidia-bug-report.sh."), ""
	case check == "xid":
		return "No reset or reboot is known to help. If it comes again, send the vendor the output of nvidia-bug-report.sh.", ""
	}
	return "See to what is named above.", ""
}

func serialOf(g *api.GPU) string {
	if g == nil || g.Serial == "" {
		return ""
	}
	return g.Serial + "."
}

func whereToLook(check string) string {
	switch check {
	case "temperature":
		return "fans, airflow, inlet temperature and the heat sink"
	case "throttle", "power", "straggler":
		return "power supplies, power cables and cooling"
	case "pcie":
		return "the card's seating, its riser and its slot"
	case "nvlink":
		return "the seating of the GPU and its bridges"
	}
	return "run the vendor's diagnostics on the GPU"
}
