package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/eventlog"
)

// A history holds the latest events.
type history struct {
	log    eventlog.Log[eventKind, Event]
	lastID uint64
	// paired holds the IDs of the latest events that both sources have reported, each at its remainder.
	paired [256]uint64
}

type eventKind struct {
	device string
	kind   gpu.EventKind
	code   int
}

func kindOf(e Event) eventKind { return eventKind{cmp.Or(e.PCIBusID, e.UUID), e.Kind, e.Code} }

func (h *history) load(events []Event, lastID uint64) {
	h.lastID = lastID
	for _, e := range events {
		h.log.Add(kindOf(e), eventlog.TierOf(string(e.State)), e)
	}
}

// add enters an event. A repeat is joined with the report of the same fault before it.
func (h *history) add(e Event, repeat bool) {
	var first Event
	if repeat {
		first, repeat = h.takeTwin(e)
	}
	switch {
	case !repeat:
		h.lastID++
		e.ID = h.lastID
	case e.Line == "":
		first.UUID, first.Origin = cmp.Or(first.UUID, e.UUID), e.Origin
		e = first
	default:
		e.ID, e.Time, e.UUID = first.ID, first.Time, cmp.Or(e.UUID, first.UUID)
		if !e.PID.Present() {
			e.PID, e.Process = first.PID, first.Process
		}
		// The line can narrow it down, but may come after the job has gone.
		if len(e.Workloads) == 0 || len(first.Workloads) == 1 {
			e.Workloads = first.Workloads
		}
		if e.Origin == gpu.OriginLog {
			e.Origin = first.Origin
		}
	}
	if repeat {
		h.paired[e.ID%uint64(len(h.paired))] = e.ID
	}
	h.log.Add(kindOf(e), eventlog.TierOf(string(e.State)), e)
}

// twinWindow is how far apart the driver's and the log's report of one fault can be.
const twinWindow = 10 * time.Second

// takeTwin removes and returns the report that an event repeats. In a burst, the driver's reports and the log's come
// in the same order, so it is the oldest that the other source has not yet reported.
func (h *history) takeTwin(e Event) (Event, bool) {
	waits := func(old Event) bool {
		lacksIt := old.Line == ""
		if e.Line == "" {
			lacksIt = old.Origin != gpu.OriginDriver
		}
		return lacksIt && h.paired[old.ID%uint64(len(h.paired))] != old.ID && e.Time.Sub(old.Time).Abs() <= twinWindow
	}
	if twin, ok := h.log.TakeFirst(kindOf(e), waits); ok {
		return twin, true
	}
	return h.log.TakeLast(kindOf(e))
}

// all returns the events, oldest first.
func (h *history) all() []Event {
	events := h.log.All()
	slices.SortFunc(events, func(a, b Event) int { return cmp.Compare(a.ID, b.ID) })
	return events
}
