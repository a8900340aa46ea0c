package health

import (
	"slices"
	"time"
)

const (
	// maxGap is the longest time between two looks that still counts as watching without a break.
	maxGap = time.Minute
	// sampleSpacing bounds a window's size, however often it is fed.
	sampleSpacing = 5 * time.Second
)

// A window tells how much something has grown lately.
type window struct {
	samples []sample
	last    sample
	counter float64
}

type sample struct {
	at    time.Time
	total float64
}

// add enters growth since the last call, and returns that of the last span.
func (w *window) add(now time.Time, growth float64, span time.Duration) float64 {
	if now.Sub(w.last.at) > maxGap {
		w.samples, growth = w.samples[:0], 0
	}
	w.last = sample{now, w.last.total + growth}
	if n := len(w.samples); n == 0 || now.Sub(w.samples[n-1].at) >= sampleSpacing {
		w.samples = append(w.samples, w.last)
	}
	old := 0
	for old+1 < len(w.samples) && now.Sub(w.samples[old+1].at) >= span {
		old++
	}
	w.samples = slices.Delete(w.samples, 0, old)
	grown := w.last.total - w.samples[0].total
	if covered := now.Sub(w.samples[0].at); covered > span {
		return grown * float64(span) / float64(covered)
	}
	return grown
}

// perMinute enters a counter's value, and returns its rise in the last minute. A reset is no rise.
func (w *window) perMinute(now time.Time, counter float64) float64 {
	rise := max(counter-w.counter, 0)
	w.counter = counter
	return w.add(now, rise, time.Minute)
}
