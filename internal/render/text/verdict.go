package text

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/kernlog"
)

// WorstFirst returns the GPUs by falling state, and else in their order.
func WorstFirst(list api.GPUList) []*api.GPU {
	gpus := make([]*api.GPU, len(list.GPUs))
	for i := range gpus {
		gpus[i] = &list.GPUs[i]
	}
	slices.SortStableFunc(gpus, func(a, b *api.GPU) int { return b.Health.State.Compare(a.Health.State) })
	return gpus
}

// Summary is the node's state in one line.
func Summary(list api.GPUList) string {
	counts := map[health.State]int{}
	for i := range list.GPUs {
		counts[list.GPUs[i].Health.State]++
	}
	return Join(" ", "Node is "+string(list.Node.State)+".", Labelled("GPUs:", Counts(counts)))
}

// Counts lists how many are in each state, worst first.
func Counts(counts map[health.State]int) string {
	var parts []string
	for _, state := range slices.Backward(health.States()) {
		if n := counts[state]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", state))
		}
	}
	return strings.Join(parts, ", ")
}

// Own returns the verdict of the node's own findings, of which there must be one.
func Own(node health.Verdict) health.Verdict {
	return health.Verdict{State: node.Findings[0].State, Action: node.Findings[0].Action, Findings: node.Findings, Shadow: node.Shadow}
}

// OnlyLacksDriver reports whether all that is wrong with a GPU is what the node's finding says of the driver.
func OnlyLacksDriver(list api.GPUList, g *api.GPU) bool {
	return list.Driver.Error != nil && len(g.Health.Findings) == 1 && g.Health.State == health.Unknown
}

// Warnings says if a list is not from live hardware, or may be incomplete.
func Warnings(list api.GPUList) (warnings []string) {
	warn := func(holds bool, text string) {
		if holds {
			warnings = append(warnings, text)
		}
	}
	d := list.Driver
	warn(d.Source == "sim", "These GPUs are simulated.")
	warn(d.Source != "sim" && d.Saved, "These readings are from a saved report.")
	warn(d.Paused, "gputld is paused, so verdicts are those from before. gputl resume ends that.")
	warn(list.StoreError != "", "Findings are not being stored, so those from before a restart may be missing: "+list.StoreError)
	warn(list.RegistryError != "", "Registrations cannot be read or stored: "+list.RegistryError)
	if p := list.Policy; p != nil {
		warn(p.Error != "", "The policy folder has an error, so the last good policy, if any, is in force: "+p.Error)
		for _, f := range p.Failures {
			warn(time.Since(f.Time) < time.Minute, fmt.Sprintf("The rule %s fails: %s", f.Rule, f.Error))
		}
	}
	return warnings
}

func isBuiltIn(f health.Finding) bool {
	if f.Reason == f.Check {
		return false // Only a policy's check does that, and it may have replaced a built-in one.
	}
	return slices.ContainsFunc(health.BuiltInChecks(), func(c health.CheckInfo) bool { return c.Name == f.Check })
}

func resetCommand(g *api.GPU, live *api.Driver) string {
	switch {
	case g == nil || g.PCIBusID == "":
		return ""
	case live == nil || live.Saved:
		return "nvidia-smi --gpu-reset -i " + g.PCIBusID
	case live.Source == "sim": // A real GPU may have this address.
		return "gputl sim heal " + Name(g)
	}
	return "gputl pause -- nvidia-smi --gpu-reset -i " + g.PCIBusID
}

// When writes a moment in the local time.
func When(t time.Time) string { return t.Local().Format(time.DateTime) }

// NextStep returns what to do about a verdict that has findings, and perhaps a command for it. The GPU is
// nil for the node's own. live is the driver of the gputld that holds the findings, or nil if there is none.
func NextStep(v health.Verdict, g *api.GPU, live *api.Driver) (step, command string) {
	id, check, reason := health.NodeID, v.Findings[0].Check, v.Findings[0].Reason
	if g != nil {
		id = Name(g)
	}
	withDaemon := func(step, then, command string) (string, string) {
		if live == nil {
			return step, ""
		}
		return step + " " + then, "gputl " + command + " " + id
	}
	advice := adviceFor(v)
	switch {
	case advice != "":
		return advice, ""
	case check == "presence" && reason == "findings_lost":
		return withDaemon("Look at the kernel log for faults from before, or reboot.", "If there were none:", "clear")
	case check == "input":
		return "Add the full output of nvidia-smi -q and of dmesg, or run nvidia-bug-report.sh.", ""
	case check == "presence" && reason == "not_read":
		return "Ask again in a moment.", ""
	case check == "presence" && reason == "slow":
		return "Time nvidia-smi, and check that persistence mode is on. To wait longer, raise --read.timeout.", ""
	case (check == "recovery" || reason == "xid_154") && strings.Contains(v.Findings[0].Message, "nvidia-imex"):
		return "Restart nvidia-imex on this node.", "systemctl restart nvidia-imex"
	case v.Action == health.RestartApp && (check == "recovery" || reason == "xid_154"):
		return "Start no new job on the GPU, and let those that use peer-to-peer end. If the driver still asks then, reset it.", ""
	case v.Action == health.RestartApp:
		return "Restart the program.", ""
	case v.Action == health.CheckDriver && check == "fabric":
		return kernlog.AdviceOnFabricManager, ""
	case v.Action == health.CheckDriver && check == "license" && reason == "unlicensed":
		return "Check that nvidia-gridd runs, has a valid client token and reaches the licence server, and read its log.", ""
	case v.Action == health.CheckDriver:
		return "Check that the driver is installed and loaded: run nvidia-smi, and look for NVRM in the kernel log.", ""
	case v.Action == health.ResetGPU:
		return "Stop what runs on the GPU, and reset it. If that fails, reboot.", resetCommand(g, live)
	case v.Action == health.RebootNode && g == nil:
		return "Drain and reboot the node.", ""
	case v.Action == health.RebootNode && g.Status == gpu.StatusMissing:
		return withDaemon("Drain and reboot the node.", "If the GPU was removed on purpose:", "forget")
	case v.Action == health.RebootNode:
		return "Drain and reboot the node. If that does not help, cut its power and reseat the card.", ""
	case v.Action == health.InspectHardware && strings.HasPrefix(reason, "sxid_"):
		return "Have the cooling of the NVSwitches inspected.", ""
	case v.Action == health.InspectHardware && !isBuiltIn(v.Findings[0]):
		return "Have the machine inspected.", ""
	case v.Action == health.InspectHardware && check == "inforom" && reason == "corrupt":
		return "Power the machine off and on. If the infoROM is still corrupt, send the vendor the output of nvidia-bug-report.sh.", ""
	case v.Action == health.InspectHardware:
		return withDaemon("Have the machine inspected: "+whereToLook(check)+".", "Then:", "clear")
	case v.Action == health.ReplaceGPU:
		return Join(" ", "Replace the GPU.", Labelled("Its serial number is", serialOf(g)), "The vendor will ask for the output of nvidia-bug-report.sh."), ""
	case check == "xid":
		return "No reset or reboot is known to help. If it comes again, send the vendor the output of nvidia-bug-report.sh.", ""
	}
	return "See to what is named above.", ""
}

// adviceFor returns the advice of the line of a log that gave a verdict its action, or "".
func adviceFor(v health.Verdict) string {
	for _, f := range v.Findings {
		row := kernlog.RowNamed(f.Reason)
		if f.Check == "driver_log" && f.Action == v.Action && row != nil && row.Advice != "" {
			return row.Advice
		}
	}
	return ""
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
