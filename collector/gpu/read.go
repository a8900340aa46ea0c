package gpu

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A slot is a GPU that the driver lists in this session. It is guarded by Sampler.mu.
type slot struct {
	device Device
	// read is the latest read, which may be stuck.
	read *read
	// adjustment, if set, is made before the next read.
	adjustment *adjustment
}

// A read is one attempt to read one GPU. The fields below done may be used once it is closed.
type read struct {
	started time.Time
	// hungSince is when the GPU stopped answering, if this read does not return in time.
	hungSince time.Time
	// late is the answer to the read before, if that was good but came after the time-out.
	late *LateAnswer
	done chan struct{}

	took        time.Duration
	readings    Readings
	implausible int
	err         error
}

// newRead returns the read that follows one that has ended. The previous one is nil for the first of a session.
func newRead(previous *read, timeout time.Duration) *read {
	now := time.Now()
	next := &read{started: now, hungSince: now, done: make(chan struct{})}
	switch {
	case previous == nil:
	case previous.err != nil && previous.took >= timeout:
		next.hungSince = previous.hungSince
	case previous.err == nil && previous.took > timeout:
		next.late = &LateAnswer{Readings: previous.readings, Time: previous.started, Took: previous.took}
	}
	return next
}

// startRead begins a read of one GPU, unless its last one is still in the driver. The caller holds s.mu.
func (s *Sampler) startRead(session *session, slot *slot) {
	if slot.read != nil && !isClosed(slot.read.done) {
		return
	}
	r := newRead(slot.read, s.timeout)
	slot.read = r
	device := slot.device
	adjustment := slot.adjustment
	slot.adjustment = nil

	session.calls.Go(func() {
		defer close(r.done)
		if adjustment != nil {
			adjustment.perform(session.ctx, s.source, device)
		}
		r.err = catchPanic(func() error {
			var err error
			r.readings, err = s.identifyAndRead(session.ctx, slot, device)
			return err
		})
		r.implausible = r.readings.makePlausible()
		r.took = time.Since(r.started)
	})
}

// identifyAndRead reads a GPU. It first asks for the GPU's UUID, if the Source listed it without one.
func (s *Sampler) identifyAndRead(ctx context.Context, slot *slot, device Device) (Readings, error) {
	identifier, canIdentify := s.source.(Identifier)
	if !canIdentify || device.UUID != "" {
		return s.source.Read(ctx, device)
	}
	identified, err := identifier.Identify(ctx, device)
	if err != nil {
		return Readings{}, err
	}
	sanitizeDevice.apply(&identified)
	s.mu.Lock()
	slot.device = identified
	s.mu.Unlock()
	return s.source.Read(ctx, identified)
}

// status returns the status that the read gives its GPU at this moment.
func (r *read) status(timeout time.Duration) Status {
	switch {
	case !isClosed(r.done):
		return StatusHung
	case r.err != nil:
		return statusOfError(r.err)
	case r.took > timeout:
		return StatusHung // What a read gives after its time may be as old as the read.
	}
	return StatusUp
}

func statusOfError(err error) Status {
	var driverErr *DriverError
	switch {
	case errors.Is(err, ErrLost):
		return StatusLost
	case errors.Is(err, ErrMissing):
		return StatusMissing
	case !errors.As(err, &driverErr):
		return StatusFailed
	case driverErr.Reason == ReasonNoPermission:
		return StatusNoPermission
	}
	return StatusNoDriver
}

// addRead enters a read in a GPU's record, and returns the GPU for the snapshot.
func (r *record) addRead(read *read, now time.Time, timeout time.Duration) GPU {
	var g GPU
	switch status := read.status(timeout); status {
	case StatusUp:
		r.readErrors.Calls += uint64(max(read.readings.FailedCalls, 0))
		r.readErrors.Implausible += uint64(read.implausible)
		g = r.setStatus(StatusUp, "", now)
		g.Readings = read.readings
		g.ReadDuration = read.took
	case StatusHung:
		r.readErrors.Down++
		r.status = StatusHung
		r.statusSince = read.hungSince
		detail := fmt.Sprintf("no answer from the driver for %s", now.Sub(read.hungSince).Round(time.Second))
		g = r.setStatus(StatusHung, detail, now)
		g.ReadDuration = now.Sub(read.started)
		g.Late = read.late
	default:
		r.readErrors.Down++
		g = r.setStatus(status, read.err.Error(), now)
		g.ReadDuration = read.took
	}
	return g
}
