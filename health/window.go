package health

import (
	"slices"
	"time"
)

const (
	// maxGap is the longest time between two exams that still counts as watching without a break.
	maxGap = time.Minute
	// sampleSpacing bounds a window's size, however often it is fed.
	sampleSpacing = 5 * time.Second
)

// A window is a sliding window over a total that grows. It tells how much the total has grown lately.
type window struct {
	// samples are oldest first. The first is the newest one that is at least a span old, if any is.
	samples []sample
	last    sample
	// counter is the value that perMinute was last given.
	counter float64
}

type sample struct {
	at    time.Time
	total float64
}

// add enters the growth since the last call, and returns the growth in the span of time that ends now.
func (w *window) add(now time.Time, growth float64, span time.Duration) float64 {
	if now.Sub(w.last.at) > maxGap {
		// There is no telling when, in so long a gap, the growth happened.
		w.samples = w.samples[:0]
		growth = 0
	}
	w.last = sample{at: now, total: w.last.total + growth}
	if len(w.samples) == 0 || now.Sub(w.samples[len(w.samples)-1].at) >= sampleSpacing {
		w.samples = append(w.samples, w.last)
	}
	expired := 0
	for expired+1 < len(w.samples) && now.Sub(w.samples[expired+1].at) >= span {
		expired++
	}
	w.samples = slices.Delete(w.samples, 0, expired)

	oldest := w.samples[0]
	grown := w.last.total - oldest.total
	if covered := now.Sub(oldest.at); covered > span {
		return grown * float64(span) / float64(covered)
	}
	return grown
}

// perMinute enters a counter's value, and returns its rise in the last minute. A counter that falls has not risen.
func (w *window) perMinute(now time.Time, counter float64) float64 {
	rise := max(counter-w.counter, 0)
	w.counter = counter
	return w.add(now, rise, time.Minute)
}
