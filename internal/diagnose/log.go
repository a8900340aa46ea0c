package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/base/eventlog"
	"github.com/gputl/gputl/internal/base/kernlog"
)

// maxRestarts is how many of a log's latest restarts are kept.
const maxRestarts = 1000

// A log is the events of one run of lines, in bounded memory.
type log struct {
	parser kernlog.Parser
	// xids has the Xids and SXids, and messages the other events that are no restarts.
	xids, messages eventlog.Log[kind, numbered]
	restarts       []numbered
	count          int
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
	reason  string
}

func kindOf(e gpu.Event) kind { return kind{e.PCIBusID, e.Kind, e.Code, e.Reason} }

func newLog() *log {
	now, l := time.Now(), &log{}
	l.parser.Now = func() time.Time { return now }
	l.parser.Emit = func(e gpu.Event, _ kernlog.Stamp) { l.add(e) }
	return l
}

func (l *log) add(e gpu.Event) {
	l.count++
	e.Place = gpu.LogPlace{}
	if e.Kind == gpu.EventRestart {
		l.addRestart(e)
		return
	}
	l.afterRestart = false
	events := &l.messages
	if e.Kind == gpu.EventXid || e.Kind == gpu.EventSXid {
		events = &l.xids
	}
	events.Add(kindOf(e), eventlog.TierOf(string(health.Explain(e).State)), numbered{e, l.count})
}

func (l *log) addRestart(e gpu.Event) {
	if l.afterRestart {
		last := &l.restarts[len(l.restarts)-1]
		if e.Time.IsZero() || last.Time.IsZero() || e.Time.Sub(last.Time).Abs() < time.Minute {
			last.Time = cmp.Or(e.Time, last.Time)
			last.Reason = min(e.Reason, last.Reason) // A boot has none, and ends more than a load does.
			return
		}
	}
	l.afterRestart = true
	restart := numbered{gpu.Event{Kind: e.Kind, Time: e.Time, Reason: e.Reason}, l.count}
	l.restarts = append(l.restarts[max(0, len(l.restarts)+1-maxRestarts):], restart)
}

// A placed event knows its log, and a time by which it can be sorted.
type placed struct {
	gpu.Event
	log int
	at  time.Time
}

// inOrder returns the log's events, oldest first, and whether they have dates.
func (l *log) inOrder(number int) (events []placed, dated bool) {
	all := slices.Concat(l.xids.All(), l.messages.All(), l.restarts)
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

// splitAtLastRestart returns the events of a log that its restarts end, with those restarts, and then the others.
func splitAtLastRestart(events []placed) (ended, standing []placed) {
	bootFollows, loadFollows := false, false
	for _, e := range slices.Backward(events) {
		isRestart := e.Kind == gpu.EventRestart
		bootFollows = bootFollows || isRestart && e.Reason != kernlog.DriverLoaded
		loadFollows = loadFollows || isRestart
		row := kernlog.RowNamed(e.Reason)
		outlastsLoad := row != nil && row.Ends&kernlog.OnLoad == 0
		if bootFollows || loadFollows && !outlastsLoad {
			ended = append(ended, e)
		} else {
			standing = append(standing, e)
		}
	}
	slices.Reverse(ended)
	slices.Reverse(standing)
	return ended, standing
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
		ended, standing := splitAtLastRestart(own)
		early, late = append(early, ended...), append(late, standing...)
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
