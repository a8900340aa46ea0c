package diagnose

import (
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/kernlog"
)

// A placedEvent knows the number of its log, and a time by which it can be sorted.
type placedEvent struct {
	gpu.Event
	log      int
	sortTime time.Time
}

// timeline puts the events of all logs in one order. It also returns the index of the first after the last restart.
func timeline(logs []*log) (events []gpu.Event, sinceRestart int) {
	duplicates := newDuplicateFilter()
	for _, e := range mergeLogs(logs) {
		switch {
		case e.Kind == gpu.EventRestart:
			duplicates.restart()
			events = append(events, e.Event)
			sinceRestart = len(events)
		case duplicates.isNew(e):
			events = append(events, e.Event)
		}
	}
	return events, sinceRestart
}

// mergeLogs merges the logs that have dates by those dates. A restart in a log with no dates can end only what is
// above it in that log. So the events that such a restart ends go first of all, and that log's other events go last.
func mergeLogs(logs []*log) []placedEvent {
	var first, dated, last []placedEvent
	for i, l := range logs {
		events := placeEvents(l, i)
		if isDated(events) {
			dated = append(dated, events...)
			continue
		}
		ended, remaining := splitAtLastRestart(events)
		first = append(first, ended...)
		last = append(last, remaining...)
	}
	slices.SortStableFunc(dated, func(a, b placedEvent) int { return a.sortTime.Compare(b.sortTime) })
	return slices.Concat(first, dated, last)
}

// placeEvents gives a log's events times that never go back.
// Within a log the order of the lines counts, even where the clock was set back.
func placeEvents(l *log, logNumber int) []placedEvent {
	var events []placedEvent
	var latest time.Time
	for _, e := range l.oldestFirst() {
		if e.Time.After(latest) {
			latest = e.Time
		}
		events = append(events, placedEvent{Event: e.Event, log: logNumber, sortTime: latest})
	}
	return events
}

// isDated reports whether a log can be merged with others by time.
// A restart may lack a date, but any other event without one could be of any time.
func isDated(events []placedEvent) bool {
	anyDate := false
	for _, e := range events {
		if !e.Time.IsZero() {
			anyDate = true
		} else if e.Kind != gpu.EventRestart {
			return false
		}
	}
	return anyDate
}

// splitAtLastRestart returns the events of a log that its restarts end, with those restarts, and then the others.
func splitAtLastRestart(events []placedEvent) (ended, remaining []placedEvent) {
	var bootFollows, loadFollows bool
	for _, e := range slices.Backward(events) {
		if e.Kind == gpu.EventRestart {
			loadFollows = true
			bootFollows = bootFollows || e.Reason != kernlog.DriverLoaded
		}
		row := kernlog.RowNamed(e.Reason)
		endsOnLoad := row == nil || row.Ends&kernlog.OnLoad != 0
		if bootFollows || loadFollows && endsOnLoad {
			ended = append(ended, e)
		} else {
			remaining = append(remaining, e)
		}
	}
	slices.Reverse(ended)
	slices.Reverse(remaining)
	return ended, remaining
}

// A duplicateFilter makes an event count once, though several logs have it.
type duplicateFilter struct {
	// restarts counts the restarts so far.
	restarts int
	// firstSeen has the run in which each dated event was first seen.
	firstSeen map[datedEventID]run
	// seen counts, since the last restart, the like events in each log, and accepted counts those that were new.
	seen     map[eventIDInLog]int
	accepted map[eventID]int
}

// An eventID is what the copies of one event have in common, in whichever form of log they stand.
type eventID struct {
	key    eventKey
	pid    gpu.Optional[int]
	detail string
}

type datedEventID struct {
	id          eventID
	unixSeconds int64
}

type eventIDInLog struct {
	id  eventID
	log int
}

// A run is the part of one log between two restarts.
type run struct {
	log            int
	restartsBefore int
}

func newDuplicateFilter() *duplicateFilter {
	return &duplicateFilter{
		firstSeen: map[datedEventID]run{},
		seen:      map[eventIDInLog]int{},
		accepted:  map[eventID]int{},
	}
}

func (f *duplicateFilter) restart() {
	f.restarts++
	clear(f.seen)
	clear(f.accepted)
}

// isNew notes an event, and reports whether it is no copy of an earlier one.
func (f *duplicateFilter) isNew(e placedEvent) bool {
	id := eventID{key: keyOf(e.Event), pid: e.PID, detail: e.Detail}

	// A like event of the same second is a copy if it is in another log, or beyond a restart where logs were joined.
	if !e.Time.IsZero() {
		dated := datedEventID{id: id, unixSeconds: e.Time.Unix()}
		here := run{log: e.log, restartsBefore: f.restarts}
		if there, known := f.firstSeen[dated]; known && there != here {
			return false
		}
		f.firstSeen[dated] = here
	}

	// Between two restarts, an event counts as often as the log that has it most often.
	inLog := eventIDInLog{id: id, log: e.log}
	f.seen[inLog]++
	if f.seen[inLog] <= f.accepted[id] {
		return false
	}
	f.accepted[id]++
	return true
}
