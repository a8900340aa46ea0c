package gpu

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// An Observer is told of all that a Sampler learns. Both functions must be
// set. They may be called from several goroutines at once, and hold those up.
type Observer struct {
	Event    func(Event)
	Snapshot func(*Snapshot)
}

// Observe tells o of every later event and snapshot, until the returned function is called.
func (s *Sampler) Observe(o Observer) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The list is never changed in place, since it is read without the lock.
	s.observers = append(slices.Clip(s.observers), &o)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.observers = slices.DeleteFunc(slices.Clone(s.observers), func(other *Observer) bool { return other == &o })
	}
}

// maxEarlyEvents bounds the events that are kept for [Sampler.ObserveFromStart].
const maxEarlyEvents = 1024

// ObserveFromStart is Observe, but first gives o the events that came before the call, as some may while a
// program is starting. Only the first caller gets those, and at most 1,024.
func (s *Sampler) ObserveFromStart(o Observer) (stop func()) {
	// The lock keeps later events behind the early ones.
	s.earlyMu.Lock()
	defer s.earlyMu.Unlock()
	for _, e := range s.earlyEvents {
		o.Event(e)
	}
	s.earlyEvents = nil
	s.earlyTaken = true
	return s.Observe(o)
}

func (s *Sampler) notifySnapshot(snapshot *Snapshot) {
	s.mu.Lock()
	observers := s.observers
	s.mu.Unlock()
	for _, o := range observers {
		o.Snapshot(snapshot)
	}
}

// Watch adds a source of events, such as the kernel log, until the Sampler is
// closed. A fault that the driver reports too counts once. Set up observers
// first, a health monitor among them, or they may miss what the log already holds.
//
// A source that begins with events of the past should also have the method CatchingUp() bool.
// See [Sampler.CatchingUp].
func (s *Sampler) Watch(events EventSource) {
	s.mu.Lock()
	log, hasBacklog := events.(backlogSource)
	if s.ctx.Err() == nil {
		if hasBacklog {
			s.logs = append(s.logs, log)
		}
		s.watchers.Go(func() { s.watch(s.ctx, events) })
	}
	last := s.last
	s.mu.Unlock()
	if hasBacklog && last != nil {
		// Whoever has evaluated this snapshot must learn that there is more to know.
		s.notifySnapshot(last)
	}
}

// A backlogSource is an EventSource that begins with events of the past.
type backlogSource interface{ CatchingUp() bool }

// CatchingUp reports whether a watched source has yet to give events from before it was started.
// Until it has, a GPU with no event is not known to be free of faults.
func (s *Sampler) CatchingUp() bool {
	s.mu.Lock()
	logs := s.logs
	s.mu.Unlock()
	return slices.ContainsFunc(logs, backlogSource.CatchingUp)
}

// watch keeps an EventSource running until ctx ends.
func (s *Sampler) watch(ctx context.Context, events EventSource) {
	var retry backoff
	for {
		err := catchPanic(func() error { return events.WatchEvents(ctx, s.handleEvent) })
		if err == nil || ctx.Err() != nil {
			return
		}
		isFirstFailure := retry.last == 0
		if isFirstFailure {
			s.log.Warn("cannot watch for Xid events; will keep trying", "err", err)
		}
		await(ctx.Done(), time.Now().Add(retry.next()))
	}
}

// handleEvent counts an event, and passes it to the observers.
func (s *Sampler) handleEvent(e Event) {
	e.Origin = cmp.Or(e.Origin, OriginDriver)
	s.earlyMu.Lock()
	s.mu.Lock()
	if !e.Repeat {
		e.Repeat = s.duplicates.add(e)
	}
	s.known.countXid(e)
	observers := s.observers
	s.mu.Unlock()
	if !s.earlyTaken && len(s.earlyEvents) < maxEarlyEvents {
		s.earlyEvents = append(s.earlyEvents, e)
	}
	s.earlyMu.Unlock()
	for _, o := range observers {
		o.Event(e)
	}
}
