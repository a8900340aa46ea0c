package text

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/api"
)

// DeviceOf names the GPU or the switch of an event.
func DeviceOf(event health.Event, list api.GPUList) string {
	// In a daemon's history, an address may have been another GPU's. So the address is used only if the event has no
	// UUID, or if the GPUs come from a saved report.
	mayMatchAddress := event.UUID == "" || list.Driver.Saved
	for i := range list.GPUs {
		g := &list.GPUs[i]
		sameAddress := mayMatchAddress && g.PCIBusID == event.PCIBusID
		if g.UUID == event.UUID || sameAddress {
			return Name(g)
		}
	}
	return cmp.Or(event.PCIBusID, event.UUID)
}

// An EventRun is an event, and the number of times that it came in a row.
type EventRun struct {
	health.Event
	Count int
}

// Runs joins neighbouring events that have the same meaning, device and victims.
func Runs(events []health.Event) []EventRun {
	var runs []EventRun
	for _, event := range events {
		next := EventRun{Event: event, Count: 1}
		last := len(runs) - 1
		if last >= 0 && next.repeats(runs[last]) {
			runs[last].Count++
		} else {
			runs = append(runs, next)
		}
	}
	return runs
}

func (r EventRun) repeats(other EventRun) bool {
	return r.Meaning == other.Meaning && r.PCIBusID == other.PCIBusID && r.Hit() == other.Hit()
}

// Hit names the workloads and the process that the events affected. It returns "" if none is known.
func (r EventRun) Hit() string {
	var victims []string
	for _, holder := range r.Workloads {
		victims = append(victims, Holder(holder))
	}
	if r.PID.Present() {
		victims = append(victims, fmt.Sprintf("%s[%s]", r.Process, r.PID))
	}
	return strings.Join(victims, ", ")
}
