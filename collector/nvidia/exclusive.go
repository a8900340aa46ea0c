//go:build linux && cgo

package nvidia

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// stuckAfter is how long other GPUs wait for the one that holds the lock. A sound GPU holds it for about 10 ms,
	// and for longer with seven MIG instances.
	stuckAfter = 500 * time.Millisecond
	// maxQueueTime bounds the wait behind many holders that are each merely slow, so that a read still ends within the
	// Sampler's time-out.
	maxQueueTime = 1500 * time.Millisecond
)

// An exclusiveCall is the lock around GetFieldValues and the GPM calls. They crash when they overlap, although NVML's
// header calls them thread-safe. Unlike with a mutex, a caller can give up waiting.
type exclusiveCall struct {
	held chan struct{}
	// heldSince is nil while the lock is free, or is just being taken.
	heldSince atomic.Pointer[time.Time]
}

func newExclusiveCall() *exclusiveCall { return &exclusiveCall{held: make(chan struct{}, 1)} }

func (e *exclusiveCall) tryLock() bool {
	select {
	case e.held <- struct{}{}:
		e.heldSince.Store(new(time.Now()))
		return true
	default:
		return false
	}
}

// lock waits for the lock, and reports whether it got it. It does not wait for a holder that is stuck.
// A caller that was slow the last time lets the others go first.
func (e *exclusiveCall) lock(ctx context.Context, wasSlow bool) bool {
	if wasSlow {
		time.Sleep(stuckAfter / 2)
	}
	deadline := time.Now().Add(maxQueueTime)
	for {
		wait := stuckAfter
		if since := e.heldSince.Load(); since != nil {
			wait -= time.Since(*since)
		}
		wait = min(wait, time.Until(deadline))
		if wait <= 0 {
			return e.tryLock()
		}
		select {
		case e.held <- struct{}{}:
			e.heldSince.Store(new(time.Now()))
			return true
		case <-ctx.Done():
			return false
		case <-time.After(wait):
		}
	}
}

// unlock reports whether the lock was held for so long that others gave up.
func (e *exclusiveCall) unlock() (wasSlow bool) {
	since := e.heldSince.Swap(nil)
	<-e.held
	return time.Since(*since) >= stuckAfter
}
