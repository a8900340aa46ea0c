// Package diagnose gives verdicts from saved reports and logs, or from one look at this machine.
package diagnose

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/fairlog"
)

// ErrNothing is the error for input with nothing of NVIDIA's in it.
var ErrNothing = errors.New("found no report of nvidia-smi -q and no log line of the NVIDIA driver, so nothing can be said")

// maxNotes bounds the notes, and the hosts that are named.
const maxNotes = 20

const noReport = "There was no report of nvidia-smi -q, so only the log was judged."

// A Case gathers the evidence about one machine. The zero Case has none.
type Case struct {
	snapshot *gpu.Snapshot
	// sections holds the text that a report has for each address.
	sections map[string]string
	logs     []*log
	// hosts are those that the events of logs name.
	hosts     []string
	sawDriver bool
	// table is the error for nvidia-smi's summary table, if there was one. It matters only if there is nothing else.
	table error
	// problems keep a verdict from being healthy, and notes do not.
	problems, notes []string
	dropped         int
}

// Result is the outcome, and the JSON of "gputl diagnose".
type Result struct {
	api.GPUList
	// Events has the oldest first.
	Events []health.Event `json:"events"`
	// EventsOmitted counts those that were judged alike with others, but are not listed.
	EventsOmitted int `json:"events_omitted"`
	// Notes say what the verdict could not take into account.
	Notes []string `json:"notes"`
}

// Problem notes that some evidence could not be read.
func (c *Case) Problem(err error) { c.problems = append(c.problems, err.Error()) }

func (c *Case) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); len(c.notes) < maxNotes && !slices.Contains(c.notes, note) {
		c.notes = append(c.notes, note)
	}
}

// addSnapshot enters a report. For a GPU that is in several, the last counts.
func (c *Case) addSnapshot(s *gpu.Snapshot) error {
	if c.snapshot == nil {
		c.snapshot = new(*s)
		c.snapshot.GPUs = slices.Clone(s.GPUs)
		return nil
	}
	all := c.snapshot
	if a, b := all.Driver.Version, s.Driver.Version; a != "" && b != "" && a != b {
		c.note("The reports are of the drivers %s and %s, but were taken for one machine's.", a, b)
	}
	all.Driver, all.DriverError = cmp.Or(all.Driver, s.Driver), cmp.Or(s.DriverError, all.DriverError)
	for _, g := range s.GPUs {
		i := slices.IndexFunc(all.GPUs, func(old gpu.GPU) bool { return old.PCIBusID == g.PCIBusID })
		switch {
		case i < 0:
			if all.Find(g.UUID) != nil {
				g.UUID = "pci:" + g.PCIBusID
			}
			all.GPUs = append(all.GPUs, g)
		case g.HasUUID() && all.GPUs[i].HasUUID() && g.UUID != all.GPUs[i].UUID:
			return fmt.Errorf("another report has a different GPU at %s; diagnose one machine at a time", g.PCIBusID)
		case g.Up() && g.Model == "" && all.GPUs[i].Model != "": // It has only some sections.
		default:
			g.UUID = all.GPUs[i].UUID
			all.GPUs[i] = g
		}
	}
	slices.SortStableFunc(all.GPUs, func(a, b gpu.GPU) int { return cmp.Compare(a.PCIBusID, b.PCIBusID) })
	for i := range all.GPUs {
		all.GPUs[i].Index = gpu.Some(i)
	}
	return nil
}

// Conclude judges the evidence.
func (c *Case) Conclude() (*Result, error) {
	if c.snapshot == nil && !c.sawDriver {
		if len(c.problems) > 0 {
			return nil, errors.New(c.problems[0])
		}
		return nil, cmp.Or(c.table, ErrNothing)
	}
	events, current := timeline(c.logs)
	c.addFailedStarts(events[current:])
	c.compareSources(events[current:])
	report, err := health.Review(c.snapshot, events)
	if err != nil {
		return nil, err
	}
	r := &Result{GPUList: api.ListOf(report, true), Events: []health.Event{}, EventsOmitted: c.dropped}
	c.listEvents(r, events, current)
	for i := range r.GPUs {
		c.quoteReport(&r.GPUs[i], events[current:])
	}
	for _, problem := range c.problems {
		r.Node.Findings = append(r.Node.Findings, health.Finding{Check: "input", State: health.Unknown, Action: health.None, Reason: "unreadable", Message: problem})
		if r.Node.State.Compare(health.Unknown) < 0 {
			r.Node.State, r.Node.Action = health.Unknown, health.None
		}
	}
	switch {
	case c.snapshot == nil:
		c.note(noReport)
	case !c.sawDriver:
		c.note("There were no kernel lines of the driver, so Xids could not be judged.")
	}
	r.Notes = append([]string{}, c.notes...)
	return r, nil
}

func (c *Case) listEvents(r *Result, events []gpu.Event, current int) {
	var kept fairlog.Log[kind, health.Event]
	ended := 0
	for i, e := range events {
		if e.Kind != gpu.EventXid && e.Kind != gpu.EventSXid {
			continue
		}
		explained := health.Explain(e)
		if e.Repeat {
			kept.TakeLast(kindOf(e))
		} else if i < current && explained.State != health.Healthy {
			ended++
		}
		kept.Add(kindOf(e), explained.State != health.Healthy, explained)
	}
	r.Events, r.EventsOmitted = append(r.Events, kept.All()...), r.EventsOmitted+kept.Dropped
	if ended > 0 {
		c.note("Faults from before the log's last reboot or driver load (%d) count as repaired.", ended)
	}
}

// compareSources looks for signs that the evidence is not all about the same hardware.
func (c *Case) compareSources(events []gpu.Event) {
	if len(c.hosts) > 1 {
		c.Problem(fmt.Errorf("the logs are of several hosts (%s); diagnose one machine at a time", strings.Join(c.hosts, ", ")))
	}
	for _, e := range events {
		if c.snapshot == nil || e.UUID == "" {
			continue
		}
		if g := c.snapshot.Find(e.PCIBusID); g != nil && g.HasUUID() && g.UUID != e.UUID {
			c.note("At %s the log has %s, but the report has %s. If that is another card, the log's faults are not its own.", e.PCIBusID, e.UUID, g.UUID)
		}
	}
}

// addFailedStarts enters the GPUs that the driver could not start, unless a report shows that it later did.
func (c *Case) addFailedStarts(events []gpu.Event) {
	for _, e := range events {
		if e.Kind != gpu.EventInitFailed {
			continue
		}
		if c.snapshot == nil {
			c.snapshot = &gpu.Snapshot{}
			c.note(noReport)
		}
		if c.snapshot.Find(e.PCIBusID) == nil {
			c.snapshot.GPUs = append(c.snapshot.GPUs, gpu.GPU{
				Device: gpu.Device{UUID: "pci:" + e.PCIBusID, PCIBusID: e.PCIBusID}, Status: gpu.StatusFailed, StatusDetail: "the driver could not start it",
			})
		}
	}
}
