package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/fairlog"
	"github.com/gputl/gputl/internal/kernlog"
)

// maxRestarts is how many of a log's latest restarts are kept.
const maxRestarts = 1000

// A log is the events of one run of lines, in bounded memory.
type log struct {
	parser   kernlog.Parser
	events   fairlog.Log[kind, numbered]
	restarts []numbered
	count    int
	// afterRestart is true if the last event was one. A boot has many lines that show it.
	afterRestart bool
	added        bool
}

type numbered struct {
	gpu.Event
	number int
}

// A kind is what a storm may push out only of itself.
type kind struct {
	address string
	kind    gpu.EventKind
	code    int
}

func kindOf(e gpu.Event) kind { return kind{e.PCIBusID, e.Kind, e.Code} }

func newLog() *log {
	now := time.Now()
	return &log{parser: kernlog.Parser{Now: func() time.Time { return now }}}
}

func (l *log) add(e gpu.Event) {
	l.count++
	e.Place = gpu.LogPlace{}
	if e.Kind != gpu.EventRestart {
		l.afterRestart = false
		l.events.Add(kindOf(e), e.Kind == gpu.EventInitFailed || health.Explain(e).State != health.Healthy, numbered{e, l.count})
		return
	}
	if last := len(l.restarts) - 1; l.afterRestart && (e.Time.IsZero() || l.restarts[last].Time.IsZero() || e.Time.Sub(l.restarts[last].Time).Abs() < time.Minute) {
		l.restarts[last].Time = cmp.Or(e.Time, l.restarts[last].Time)
		return
	}
	l.afterRestart = true
	l.restarts = append(l.restarts[max(0, len(l.restarts)+1-maxRestarts):], numbered{gpu.Event{Kind: e.Kind, Time: e.Time}, l.count})
}

// A placed event knows its log, and a time by which it can be sorted.
type placed struct {
	gpu.Event
	log int
	at  time.Time
}

// inOrder returns the log's events, oldest first, and whether they have dates.
func (l *log) inOrder(number int) (events []placed, dated bool) {
	all := append(l.events.All(), l.restarts...)
	slices.SortFunc(all, func(a, b numbered) int { return cmp.Compare(a.number, b.number) })
	// As "journalctl -r" prints it, time never moves forward.
	var last time.Time
	forward, backward := false, false
	for _, e := range all {
		if !e.Time.IsZero() && !last.IsZero() {
			forward, backward = forward || e.Time.After(last), backward || e.Time.Before(last)
		}
		last = cmp.Or(e.Time, last)
	}
	if backward && !forward {
		slices.Reverse(all)
	}

	// Within a log the order of lines counts, even where the clock was set back.
	var at time.Time
	dated = !last.IsZero()
	for _, e := range all {
		if e.Time.After(at) {
			at = e.Time
		}
		// One that has no date and no place among those that do could be of any time.
		dated = dated && (!e.Time.IsZero() || e.Kind == gpu.EventRestart)
		events = append(events, placed{e.Event, number, at})
	}
	return events, dated
}

// timeline puts the events of all logs in one order, and returns where those since the last restart begin.
//
// Logs with dates are merged by them. A restart in a log with none can end
// only what is above it in that log, so those parts go first, and the rest last.
func timeline(logs []*log) (events []gpu.Event, current int) {
	var early, merged, late []placed
	for i, l := range logs {
		own, dated := l.inOrder(i)
		if dated {
			merged = append(merged, own...)
			continue
		}
		split := len(own)
		for split > 0 && own[split-1].Kind != gpu.EventRestart {
			split--
		}
		early, late = append(early, own[:split]...), append(late, own[split:]...)
	}
	slices.SortStableFunc(merged, func(a, b placed) int { return a.at.Compare(b.at) })

	// Between two restarts, an event that stands in several logs is one event.
	type identity struct {
		kind
		pid    gpu.Optional[int]
		detail string
	}
	type inLog struct {
		identity
		log int
	}
	taken, seen := map[identity]int{}, map[inLog]int{}
	// So is one that has the same time in several, or on both sides of a restart where logs were joined.
	type atTime struct {
		identity
		second int64
	}
	type place struct{ log, since int }
	first := map[atTime]place{}
	for _, e := range slices.Concat(early, merged, late) {
		if e.Kind == gpu.EventRestart {
			clear(taken)
			clear(seen)
			events = append(events, e.Event)
			current = len(events)
			continue
		}
		id := identity{kindOf(e.Event), e.PID, e.Detail}
		when, here := atTime{id, e.Time.Unix()}, place{e.log, current}
		if there, known := first[when]; known && there != here && !e.Time.IsZero() {
			continue
		}
		first[when] = here
		if seen[inLog{id, e.log}]++; seen[inLog{id, e.log}] > taken[id] {
			taken[id]++
			events = append(events, e.Event)
		}
	}
	return events, current
}
