package child

import "time"

// A Backoff spaces out the tries of something that keeps failing.
type Backoff struct {
	// First is the delay after the first failure. Each further failure doubles the delay, up to Max.
	First, Max time.Duration

	delay       time.Duration
	lastFailure time.Time
}

// Fail records a failure, and returns how long to wait before the next try.
// Earlier failures are forgotten once there has been none for twice the longest delay.
func (b *Backoff) Fail() time.Duration {
	if time.Since(b.lastFailure) > 2*b.Max {
		b.delay = b.First
	} else {
		b.delay = min(2*b.delay, b.Max)
	}
	b.lastFailure = time.Now()
	return b.delay
}
