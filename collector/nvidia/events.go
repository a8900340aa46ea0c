//go:build linux && cgo

package nvidia

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

const (
	// eventWait is how long one wait lasts. NVML cannot be closed under a wait, so this is also the longest that a
	// shutdown or a pause is held up.
	eventWait = 2 * time.Second
	// pollInterval is the least time between two waits that give no event.
	pollInterval = 250 * time.Millisecond
	// pollAfterSubscribing covers the time in which the other GPUs are likely to subscribe too.
	pollAfterSubscribing = 10 * time.Second
	// maxWaitFailures is how many waits in a row may fail before Xids count as not watched.
	maxWaitFailures = 3
)

// An eventSet is NVML's queue of Xids, which all GPUs share.
type eventSet struct {
	nvml.EventSet
	// hasSubscriber is true once any GPU has subscribed.
	hasSubscriber atomic.Bool
	// lastSubscribing is when a GPU last began to subscribe.
	lastSubscribing atomic.Pointer[time.Time]
	// failing is true while the wait gives only errors.
	failing atomic.Bool
}

// subscribe asks for a GPU's Xids. It asks for no other kind of event, since one unsupported kind would refuse all.
func (s *eventSet) subscribe(handle nvml.Device) nvml.Return {
	s.lastSubscribing.Store(new(time.Now()))
	ret := handle.RegisterEvents(nvml.EventTypeXidCriticalError, s.EventSet)
	if ret == nvml.SUCCESS {
		s.hasSubscriber.Store(true)
	}
	return ret
}

// wait returns the next event, or ERROR_TIMEOUT.
//
// With driver 580, a wait that began before any GPU had subscribed used a whole core until its time-out, and held up
// the first read for as long. So there is no wait until a GPU has subscribed. While other GPUs may be about to, the
// set is only polled, since a wait may hold up their subscriptions too.
func (s *eventSet) wait(lib *library) (nvml.EventData, nvml.Return) {
	if !s.hasSubscriber.Load() {
		return nvml.EventData{}, nvml.ERROR_TIMEOUT
	}
	timeout := eventWait
	if time.Since(*s.lastSubscribing.Load()) < pollAfterSubscribing {
		timeout = 0
	}
	return get(lib, "nvmlEventSetWait", with(s.Wait, uint32(timeout.Milliseconds())))
}

// planEvents subscribes to the GPU's Xids.
func (d *device) planEvents() *step {
	d.readings.XidWatched = gpu.Some(false)
	return call(once, "nvmlDeviceRegisterEvents", func() nvml.Return {
		ret := d.driver.events.subscribe(d.handle)
		d.readings.XidWatched = gpu.Some(ret == nvml.SUCCESS)
		return ret
	}).onlyIf(func() bool { return d.driver.events != nil })
}

// missesXids reports whether Xids do not arrive, although the subscription may have been accepted.
func (d *device) missesXids() bool {
	events := d.driver.events
	return events == nil || events.failing.Load() || d.migHidesXids()
}

// migHidesXids reports whether the driver drops this GPU's Xids although it accepted the subscription.
//
// Once a GPU has a MIG instance, its events go only to a process with the MIG monitor capability or CAP_SYS_ADMIN,
// and that includes those of the whole GPU, whatever the header says. NVML cannot be asked for the capability, but
// the whole GPU's memory and process list need it too.
func (d *device) migHidesXids() bool {
	if !d.readings.MIGEnabled.Or(false) {
		return false
	}
	mayMonitor := d.readings.Memory.UsedBytes.Present() && d.processes.compute.ok()
	return !mayMonitor
}

func (drv *driver) WatchEvents(ctx context.Context, emit func(gpu.Event)) error {
	if drv.events == nil {
		return nil
	}
	failures := 0
	for ctx.Err() == nil {
		started := time.Now()
		data, ret := drv.events.wait(drv.lib)
		if ret == nvml.SUCCESS || ret == nvml.ERROR_TIMEOUT {
			failures = 0
		} else {
			failures++
		}
		drv.events.failing.Store(failures > maxWaitFailures)
		if ret == nvml.SUCCESS && data.EventType == nvml.EventTypeXidCriticalError {
			if e, ok := drv.event(data); ok {
				emit(e)
				continue
			}
		}
		// Errors are passed over. A lost GPU causes them without saying which
		// it is, and the events of the others must still arrive.
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval - time.Since(started)):
		}
	}
	return nil
}

func (drv *driver) event(data nvml.EventData) (gpu.Event, bool) {
	drv.mu.Lock()
	defer drv.mu.Unlock()
	for _, d := range drv.devices {
		if d.handle != data.Device {
			continue
		}
		e := gpu.Event{
			Time:     drv.now(),
			Kind:     gpu.EventXid,
			Code:     int(data.EventData),
			UUID:     d.id.UUID,
			PCIBusID: d.id.PCIBusID,
		}
		// The wait's first version leaves the instance id at 0.
		if data.GpuInstanceId != noInstance && drv.lib.has("nvmlEventSetWait_v2") {
			e.GPUInstance = gpu.Some(int(data.GpuInstanceId))
		}
		return e, true
	}
	return gpu.Event{}, false
}
