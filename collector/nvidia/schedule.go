//go:build linux && cgo

package nvidia

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// How often a call is made, and so how old its reading may be when it is served.
const (
	everyRead = 0
	// every10s is for inputs of health checks that change slowly.
	every10s    = 10 * time.Second
	everyMinute = time.Minute
	// once is for facts that hold until the driver is opened again.
	once = 100 * 365 * 24 * time.Hour
)

// retryRefusedAfter is how long a call that the driver has always refused is left alone.
const retryRefusedAfter = 10 * time.Minute

// A schedule says when one call or field is next worth asking for.
type schedule struct {
	every       time.Duration
	next        time.Time
	lastSuccess time.Time
	lastResult  nvml.Return
}

func (s *schedule) due(now time.Time) bool { return !now.Before(s.next) }

// ok reports whether the last try succeeded.
func (s *schedule) ok() bool { return !s.lastSuccess.IsZero() && s.lastResult == nvml.SUCCESS }

// makeDue makes a call that works due at once.
func (s *schedule) makeDue() {
	if s.ok() {
		s.next = time.Time{}
	}
}

// note records the result of a try, and sets the time of the next.
func (s *schedule) note(ret nvml.Return, now time.Time) {
	wasOK := s.ok()
	s.lastResult = ret
	switch {
	case ret == nvml.SUCCESS:
		s.lastSuccess = now
		s.next = now.Add(s.every)
	case !refused(ret) || wasOK:
		s.next = now.Add(min(s.every, every10s))
	case s.lastSuccess.IsZero():
		s.next = now.Add(retryRefusedAfter)
	default:
		// The call has worked before, so it may soon work again. The wait grows with the time since then.
		s.next = now.Add(min(now.Sub(s.lastSuccess)/4, retryRefusedAfter))
	}
}

// A step is one driver call, and what is done with its result.
type step struct {
	schedule
	symbol string
	// run makes the call. It sets its readings, or clears them if the call fails.
	run func() nvml.Return
	// needed, if set, says whether the step is to run at all.
	needed func() bool
	// trigger, if set, is a reading whose change makes the step due. triggerValue is its last value.
	trigger      *gpu.Value
	triggerValue gpu.Value
	// fallback, if set, runs in place of this step while the driver refuses this one.
	fallback *step
}

// call returns a step that makes one call.
func call(every time.Duration, symbol string, run func() nvml.Return) *step {
	return &step{schedule: schedule{every: every}, symbol: symbol, run: run}
}

// or adds a fallback to the end of the chain.
func (s *step) or(fallback *step) *step {
	last := s
	for last.fallback != nil {
		last = last.fallback
	}
	last.fallback = fallback
	return s
}

// onlyIf makes the step depend on a condition.
func (s *step) onlyIf(needed func() bool) *step {
	s.needed = needed
	return s
}

// dueOnChangeOf makes the step due whenever a reading that moves with it has changed.
func (s *step) dueOnChangeOf(trigger *gpu.Value) *step {
	s.trigger = trigger
	return s
}

// makeDue makes the step, or whichever fallback does its work, due at once.
func (s *step) makeDue() {
	for ; s != nil; s = s.fallback {
		s.schedule.makeDue()
	}
}

// do runs a step if it is due, and returns its latest result.
func (d *device) do(s *step) nvml.Return {
	if s.needed != nil && !s.needed() {
		return nvml.ERROR_NOT_SUPPORTED
	}
	if s.trigger != nil && *s.trigger != s.triggerValue {
		s.triggerValue = *s.trigger
		s.makeDue()
	}
	if s.due(d.now) {
		s.note(d.call(s.symbol, s.run), d.now)
		if refused(s.lastResult) && s.fallback != nil {
			s.fallback.makeDue() // The refused step has just cleared the fallback's reading.
		}
	}
	if refused(s.lastResult) && s.fallback != nil {
		if ret := d.do(s.fallback); ret != nvml.ERROR_FUNCTION_NOT_FOUND {
			return ret
		}
	}
	return s.lastResult
}
