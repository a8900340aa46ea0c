package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/eventlog"
	"github.com/gputl/gputl/internal/base/kernlog"
	"github.com/gputl/gputl/internal/base/smireport"
)

// A node is all the evidence about one machine.
type node struct {
	name    string
	sources []*source

	paste    smireport.Paste
	logs     []*log
	tally    kernlog.Tally
	problems []string
	notes    notes
}

// unnamedNode stands for the lines that name no node, among others that do.
const unnamedNode = "(no name)"

// groupByNode returns the nodes about which there is evidence. If at most one has a name, all is taken to be about that one.
func groupByNode(sources []*source) (nodes []*node) {
	sources = slices.DeleteFunc(slices.Clone(sources), func(s *source) bool { return s.isEmpty() })
	named := map[string]bool{}
	onlyName := ""
	for _, s := range sources {
		if s.node != "" && s.hasEvidence() {
			named[s.node], onlyName = true, s.node
		}
	}
	byName := map[string]*node{}
	for _, s := range sources {
		name := s.node
		switch {
		case name == "" && len(named) > 1:
			name = unnamedNode
		case name == "":
			name = onlyName
		}
		if byName[name] == nil {
			byName[name] = &node{name: name}
			nodes = append(nodes, byName[name])
		}
		byName[name].sources = append(byName[name].sources, s)
	}
	// A log of a boot alone says something only beside other evidence about the same machine.
	return slices.DeleteFunc(nodes, func(n *node) bool { return !slices.ContainsFunc(n.sources, (*source).hasEvidence) })
}

func (n *node) conclude(expectedGPUs int) (*Result, error) {
	var snapshot *gpu.Snapshot
	for _, s := range n.sources {
		n.gather(s)
		snapshot = cmp.Or(s.snapshot, snapshot)
	}
	gpus := n.paste.GPUs()
	if snapshot == nil {
		snapshot = snapshotOf(&n.paste, gpus)
	}
	events, current := timeline(n.logs)
	report, err := health.Review(snapshot, events)
	if err != nil {
		return nil, err
	}
	r := &Result{GPUList: api.ListOf(report, true), Events: []health.Event{}}
	r.Hostname = n.name
	n.listEvents(r, events, current)
	for i := range gpus {
		quoteReport(r.Find(snapshot.GPUs[i].UUID), &gpus[i])
	}

	markFailedStarts(r)

	n.compareSources(snapshot, events[current:])
	n.checkCount(r, snapshot, expectedGPUs)
	n.checkCoverage(r, snapshot, gpus)
	for _, problem := range n.problems {
		r.addUnknown("unreadable", problem)
	}
	r.Notes = append([]string{}, n.notes.all()...)
	return r, nil
}

// isLive reports whether the evidence is a look at this machine.
func (n *node) isLive() bool {
	return slices.ContainsFunc(n.sources, func(s *source) bool { return s.snapshot != nil })
}

func (n *node) gather(s *source) {
	n.logs = append(n.logs, s.logs...)
	n.tally.Add(s.tally)
	problem := func(format string, args ...any) {
		n.problems = append(n.problems, s.file.name+": "+fmt.Sprintf(format, args...))
	}
	if _, err := n.paste.Add(s.selector); err != nil {
		problem("%v", err)
	}
	if s.tally.Garbled > 0 {
		problem("some Xid lines (%d) cannot be read; were they edited?", s.tally.Garbled)
	}
	if s.failure != "" {
		problem("the command failed or hung on this node: %s", excerpt(s.failure))
	}
	if s.tally.Refused > 0 {
		n.notes.add("%s: Xid lines that the kernel did not write (%d) were passed over.", s.file.name, s.tally.Refused)
	}
}

func (n *node) listEvents(r *Result, events []gpu.Event, current int) {
	var kept eventlog.Log[kind, health.Event]
	ended := 0
	for i, e := range events {
		if e.Kind == gpu.EventRestart {
			continue
		}
		explained := health.Explain(e)
		isXid := e.Kind == gpu.EventXid || e.Kind == gpu.EventSXid
		switch {
		case e.Repeat || explained.State == health.Healthy:
		case i < current && (isXid || !r.hasFinding(e.Reason)):
			ended++
		case !isXid && r.Node.State == health.Healthy:
			n.notes.add("The log shows this, but a later line or nvidia-smi shows that it is over: %s", explained.Meaning)
		}
		if isXid && e.Repeat {
			kept.TakeLast(kindOf(e))
		}
		if isXid {
			kept.Add(kindOf(e), eventlog.TierOf(string(explained.State)), explained)
		}
	}
	r.Events, r.EventsOmitted = append(r.Events, kept.All()...), kept.Dropped
	for _, l := range n.logs {
		r.EventsOmitted += l.xids.Dropped
	}
	if ended > 0 {
		n.notes.add("Faults from before the log's last reboot or driver load (%d) count as repaired.", ended)
	}
}

// markFailedStarts gives a status to the GPUs that only a log names, if that shows that they did not start.
func markFailedStarts(r *Result) {
	stopsStart := func(f health.Finding) bool {
		row := kernlog.RowNamed(f.Reason)
		return row != nil && row.StopsStart
	}
	for i := range r.GPUs {
		if g := &r.GPUs[i]; g.Status == "" && slices.ContainsFunc(g.Health.Findings, stopsStart) {
			g.Status, g.StatusDetail = gpu.StatusFailed, "the driver could not start it"
		}
	}
}

func (r *Result) hasFinding(reason string) bool {
	hasReason := func(f health.Finding) bool { return f.Reason == reason }
	return slices.ContainsFunc(r.Node.Findings, hasReason) ||
		slices.ContainsFunc(r.GPUs, func(g api.GPU) bool { return slices.ContainsFunc(g.Health.Findings, hasReason) })
}

// compareSources looks for signs that the evidence is not all about the same hardware.
func (n *node) compareSources(snapshot *gpu.Snapshot, events []gpu.Event) {
	if other := n.paste.OtherVersion; other != "" {
		n.notes.add("The reports are of the drivers %s and %s, but were taken for one machine's.", n.paste.Driver.Version, other)
	}
	for _, e := range events {
		if snapshot == nil || e.UUID == "" {
			continue
		}
		if g := snapshot.Find(e.PCIBusID); g != nil && g.HasUUID() && g.UUID != e.UUID {
			n.notes.add("At %s the log has %s, but the report has %s. If that is another card, the log's faults are not its own.", e.PCIBusID, e.UUID, g.UUID)
		}
	}
}

// checkCount compares the GPUs that nvidia-smi shows with how many the user says there should be.
func (n *node) checkCount(r *Result, snapshot *gpu.Snapshot, expected int) {
	if expected == 0 || snapshot != nil && snapshot.DriverError != nil {
		return
	}
	listed := 0
	for i := 0; snapshot != nil && i < len(snapshot.GPUs); i++ {
		if snapshot.GPUs[i].Index.Present() {
			listed++
		}
	}
	has := max(listed, n.paste.Attached.Or(0))
	switch {
	case has < expected && (has == 0 || n.paste.Omitted) && !n.isLive() && !n.paste.Attached.Present():
		r.addUnknown("not_counted", "The input does not list all the GPUs, so they cannot be counted. Add the output of nvidia-smi -L.")
	case has < expected:
		r.addNodeFinding(health.Finding{
			Check: "presence", State: health.Unhealthy, Action: health.RebootNode, Reason: "too_few_gpus",
			Message: fmt.Sprintf("nvidia-smi shows %s, and there should be %d.", counted(has, "GPU", "GPUs"), expected),
		})
	case has > expected:
		n.notes.add("nvidia-smi shows %d GPUs, which is more than the %d that were expected.", has, expected)
	}
}

// checkCoverage says what was not understood, and takes back a verdict of healthy that rests on nothing.
func (n *node) checkCoverage(r *Result, snapshot *gpu.Snapshot, gpus []smireport.PastedGPU) {
	tally := &n.tally
	if tally.Unknown > 0 {
		examples := make([]string, len(tally.Examples))
		for i, line := range tally.Examples {
			examples[i] = excerpt(line)
		}
		n.notes.add("%s not understood, such as %s.", counted(tally.Unknown, "line of the driver was", "lines of the driver were"), strings.Join(examples, ", "))
	}
	if tally.FatalPCIe != "" && r.Node.State != health.Unhealthy {
		n.notes.add("The log has a fatal PCIe error, and does not show a GPU below that device: %s.", excerpt(tally.FatalPCIe))
	}
	stray := ""
	for _, s := range n.sources {
		stray = cmp.Or(stray, s.stray)
	}
	n.notes.addGaps(gpus)
	if attached := n.paste.Attached.Or(0); attached > len(gpus) && len(gpus) > 0 {
		n.notes.add("nvidia-smi counts %d GPUs, and the input shows only %d.", attached, len(gpus))
	}
	hasLog := tally.Understood+tally.Unknown > 0 || n.isLive()
	switch {
	case snapshot == nil && hasLog:
		n.notes.add("There was no output of nvidia-smi, so only the log was judged.")
	case snapshot != nil && !hasLog:
		n.notes.add("There were no kernel lines of the driver, so Xids could not be judged.")
	}
	if r.Node.State.Compare(health.Degraded) > 0 || len(n.problems) > 0 {
		return
	}

	isWhole := len(gpus) > 0 && !slices.ContainsFunc(gpus, func(g smireport.PastedGPU) bool { return !g.Whole })
	switch {
	case stray != "" && (isWhole || r.Node.State == health.Degraded):
		n.notes.add("This line was not understood: %s.", excerpt(stray))
	case r.Node.State == health.Degraded:
	case stray != "":
		r.addUnknown("not_understood", "This line may show a fault, and was not understood: "+excerpt(stray)+".")
	case snapshot == nil && tally.Alarming != "":
		r.addUnknown("not_understood", "This line may show a fault, and was not understood: "+excerpt(tally.Alarming)+".")
	case snapshot == nil && !tally.Conclusive:
		r.addUnknown("no_evidence", "The log shows neither a fault nor a driver that works.")
	}
}
