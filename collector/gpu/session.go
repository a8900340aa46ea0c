package gpu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	minBackoff = time.Second
	maxBackoff = 30 * time.Second
	// rediscoverEvery bounds the age of the list of GPUs.
	rediscoverEvery = time.Minute
)

// A session lasts from a successful discovery until the Source is closed.
type session struct {
	ctx    context.Context
	cancel context.CancelFunc
	calls  sync.WaitGroup // Everything that may be inside the Source.

	// These are guarded by Sampler.mu.
	slots              []*slot
	expected, withheld []string
	// blind is true if the last read reached no GPU and left no call stuck.
	// Only then is the driver opened anew: that can fail or hang on a machine
	// with a broken GPU, which must not cost the sight of the others.
	blind bool
	// stale is true if the driver has GPUs that it will list only when opened anew.
	stale bool
	// read is true once a round has given a result, and worked if any GPU has answered lately.
	read, worked bool
}

// An opening is an attempt to open the driver.
type opening struct {
	started time.Time
	done    chan struct{}
}

func newOpening() *opening { return &opening{started: time.Now(), done: make(chan struct{})} }

// backoff yields waits that double from minBackoff to maxBackoff.
type backoff struct{ last time.Duration }

func (b *backoff) next() time.Duration {
	b.last = min(max(2*b.last, minBackoff), maxBackoff)
	return b.last
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) { await(ctx.Done(), time.Now().Add(d)) }

// run opens and closes the driver until ctx ends. It is the only caller of
// Discover and Close, so at most one of those is ever stuck.
func (s *Sampler) run(ctx context.Context) {
	defer close(s.stopped)
	var retry backoff
	for s.sitOutPause(); ctx.Err() == nil; s.sitOutPause() {
		session := s.open(ctx)
		if session != nil {
			s.serve(session, &retry)
			session.cancel()
			session.calls.Wait()
		}
		s.closeErr = guarded(s.source.Close)
		if session == nil {
			s.rest(retry.next())
		}
	}
	s.watchers.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settle(&DriverError{ReasonOther, "the sampler is closed"})
}

// rest waits before the driver is tried again, unless a pause or Close comes first.
func (s *Sampler) rest(d time.Duration) {
	for over := time.After(d); ; {
		select {
		case <-over:
			return
		case <-s.ctx.Done():
			return
		case <-s.wake:
			s.mu.Lock()
			paused := s.pause.wantsRelease()
			s.mu.Unlock()
			if paused {
				return
			}
		}
	}
}

// nudge has run look at the Sampler's state again.
func (s *Sampler) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// open discovers the GPUs, and returns nil if that failed.
func (s *Sampler) open(ctx context.Context) *session {
	s.mu.Lock()
	if s.opening == nil {
		s.opening = newOpening()
	}
	s.mu.Unlock()

	began := time.Now()
	inventory, err := s.discover(ctx)

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		driverErr := &DriverError{ReasonOther, err.Error()}
		errors.As(err, &driverErr)
		if ctx.Err() == nil && (s.driverErr == nil || *s.driverErr != *driverErr) {
			s.log.Warn("cannot use the driver; will keep trying", "reason", driverErr.Reason, "err", err)
		}
		s.driver, s.failedAt = Driver{Source: inventory.Driver.Source}, began
		s.settle(driverErr)
		return nil
	}
	if s.driver != inventory.Driver {
		s.log.Info("found the driver", "source", inventory.Driver.Source, "version", inventory.Driver.Version, "gpus", len(inventory.Devices))
	}
	s.driver = inventory.Driver
	s.session = &session{}
	s.session.ctx, s.session.cancel = context.WithCancel(ctx)
	s.session.update(inventory)
	s.settle(nil)
	return s.session
}

// settle ends the current opening with its result. The caller holds s.mu.
func (s *Sampler) settle(err *DriverError) {
	s.driverErr, s.last = err, nil
	if s.opening != nil {
		close(s.opening.done)
		s.opening = nil
	}
}

func (s *Sampler) discover(ctx context.Context) (inventory Inventory, err error) {
	err = guarded(func() (err error) {
		inventory, err = s.source.Discover(ctx)
		return err
	})
	screenDriver.apply(&inventory.Driver)
	return inventory, err
}

// serve returns when the session is over, and no new call can begin in it.
func (s *Sampler) serve(session *session, retry *backoff) {
	if events, ok := s.source.(EventSource); ok {
		session.calls.Go(func() { s.watch(session.ctx, events) })
	}
	// The first read names the GPUs and subscribes to their events, so it cannot wait for a scrape.
	s.Snapshot()

	rediscover := time.NewTicker(rediscoverEvery)
	defer rediscover.Stop()
	var reopen <-chan time.Time
	for due := false; ; {
		s.mu.Lock()
		if session.worked {
			*retry, session.worked = backoff{}, false
		}
		switch {
		case !session.blind && !session.stale:
			reopen, due = nil, false
		case reopen == nil:
			reopen = time.After(retry.next())
		}
		// The end waits for every read, so it must not begin while one could be stuck.
		if session.ctx.Err() != nil || s.pause.wantsRelease() || due && len(session.reading()) == 0 {
			s.session, s.opening = nil, newOpening()
			s.mu.Unlock()
			return
		}
		s.mu.Unlock()

		select {
		case <-session.ctx.Done():
		case <-s.wake:
		case <-reopen:
			due = true
		case <-rediscover.C:
			// A failure is passed over: if the driver is really gone, the reads will show it.
			if inventory, err := s.discover(session.ctx); err == nil {
				s.mu.Lock()
				session.update(inventory)
				s.mu.Unlock()
			}
		}
	}
}

// reading returns the reads that are in the driver.
func (n *session) reading() (reads []*read) {
	for _, slot := range n.slots {
		if slot.read != nil && !isClosed(slot.read.done) {
			reads = append(reads, slot.read)
		}
	}
	return reads
}

// update takes in a discovery. A GPU that is still there keeps its slot, and with it any stuck call.
func (n *session) update(inventory Inventory) {
	slots := make([]*slot, 0, len(inventory.Devices))
	old := slices.Clone(n.slots)
	for _, device := range inventory.Devices {
		screenDevice.apply(&device)
		i := slices.IndexFunc(old, func(s *slot) bool {
			if device.UUID != "" {
				return s.device.UUID == device.UUID && s.device.PCIBusID == device.PCIBusID
			}
			return s.device.Index == device.Index
		})
		if i < 0 {
			slots = append(slots, &slot{device: device})
			continue
		}
		old[i].device.Index = device.Index
		slots = append(slots, old[i])
		old = slices.Delete(old, i, i+1)
	}
	n.slots, n.stale = slots, inventory.Stale
	n.expected = slices.Sorted(slices.Values(inventory.Expected))
	n.withheld = slices.Clone(inventory.Withheld)
}

// guarded turns a panic in f into an error. Some of NVML's Go wrappers panic on odd answers.
func guarded(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return f()
}
