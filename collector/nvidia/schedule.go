//go:build linux && cgo

package nvidia

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// How old a reading may be when it is served.
const (
	live = 0
	// recent is for inputs of health checks that move slowly.
	recent = 10 * time.Second
	seldom = time.Minute
	// once is for facts that hold until the driver is opened anew.
	once = 100 * 365 * 24 * time.Hour
)

// reprobe is how long a call that has never worked is left alone.
const reprobe = 10 * time.Minute

// A schedule says when one call or field is next worth asking for.
type schedule struct {
	every  time.Duration
	next   time.Time
	worked time.Time // When it last succeeded.
	last   nvml.Return
}

func (s *schedule) due(now time.Time) bool { return !now.Before(s.next) }

// ok reports whether the last try succeeded.
func (s *schedule) ok() bool { return !s.worked.IsZero() && s.last == nvml.SUCCESS }

// hurry makes a call that works due at once.
func (s *schedule) hurry() {
	if s.ok() {
		s.next = time.Time{}
	}
}

func (s *schedule) note(ret nvml.Return, now time.Time) {
	wasOK := s.ok()
	s.last = ret
	switch {
	case ret == nvml.SUCCESS:
		s.worked, s.next = now, now.Add(s.every)
	case !refused(ret) || wasOK:
		s.next = now.Add(min(s.every, recent))
	case s.worked.IsZero():
		s.next = now.Add(reprobe)
	default:
		// It did work, so it may soon again. The pause grows with the time since then.
		s.next = now.Add(min(now.Sub(s.worked)/4, reprobe))
	}
}

// A step is one driver call, and what is done with its result.
type step struct {
	schedule
	symbol string
	// run makes the call. It sets its readings, or clears them if the call fails.
	run func() nvml.Return
	// needed, if set, can excuse the step.
	needed func() bool
	// leader, if set, is a reading whose change makes the step due, and led is its last value.
	leader *gpu.Value
	led    gpu.Value
	// fallback stands in for a step that is refused.
	fallback *step
}

func call(every time.Duration, symbol string, run func() nvml.Return) *step {
	return &step{schedule: schedule{every: every}, symbol: symbol, run: run}
}

// or adds a last fallback.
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

// following makes the step due whenever a reading that moves with it has changed.
func (s *step) following(leader *gpu.Value) *step {
	s.leader = leader
	return s
}

// hurry makes the step, or whichever fallback does its work, due at once.
func (s *step) hurry() {
	for ; s != nil; s = s.fallback {
		s.schedule.hurry()
	}
}

// do runs a step if it is due, and returns its latest result.
func (d *device) do(s *step) nvml.Return {
	if s.needed != nil && !s.needed() {
		return nvml.ERROR_NOT_SUPPORTED
	}
	if s.leader != nil && *s.leader != s.led {
		s.led = *s.leader
		s.hurry()
	}
	if s.due(d.now) {
		s.note(d.call(s.symbol, s.run), d.now)
		if refused(s.last) && s.fallback != nil {
			s.fallback.hurry() // The refusal has just cleared what it read.
		}
	}
	if refused(s.last) && s.fallback != nil {
		if ret := d.do(s.fallback); ret != nvml.ERROR_FUNCTION_NOT_FOUND {
			return ret
		}
	}
	return s.last
}
