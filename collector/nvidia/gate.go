//go:build linux && cgo

package nvidia

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// stuckAfter is how long a holder of the gate is waited for. A sound GPU
	// needs milliseconds, and tens of them with seven MIG slices.
	stuckAfter = 500 * time.Millisecond
	// maxQueue bounds the wait behind many holders that are each merely slow,
	// so that a read still ends within the Sampler's time-out.
	maxQueue = 1500 * time.Millisecond
)

// A gate serialises GetFieldValues and the GPM calls, which crash when they
// overlap, whatever the header says. Unlike a mutex it can be given up on.
type gate struct {
	held  chan struct{}
	since *atomic.Pointer[time.Time] // Nil while the gate is free or just being taken.
}

func newGate() gate { return gate{make(chan struct{}, 1), new(atomic.Pointer[time.Time])} }

func (g gate) tryEnter() bool {
	select {
	case g.held <- struct{}{}:
		g.since.Store(new(time.Now()))
		return true
	default:
		return false
	}
}

// enter waits for the gate, but not for a holder that is stuck. One that is slow lets the others go first.
func (g gate) enter(ctx context.Context, slow bool) bool {
	if slow {
		time.Sleep(stuckAfter / 2)
	}
	deadline := time.Now().Add(maxQueue)
	for {
		patience := stuckAfter
		if since := g.since.Load(); since != nil {
			patience -= time.Since(*since)
		}
		if patience = min(patience, time.Until(deadline)); patience <= 0 {
			return g.tryEnter()
		}
		select {
		case g.held <- struct{}{}:
			g.since.Store(new(time.Now()))
			return true
		case <-ctx.Done():
			return false
		case <-time.After(patience):
		}
	}
}

// leave reports whether the gate was held for so long that others gave up.
func (g gate) leave() (slow bool) {
	slow = time.Since(*g.since.Swap(nil)) >= stuckAfter
	<-g.held
	return slow
}
