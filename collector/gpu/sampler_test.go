package gpu_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestOverlappingCallersShareOneRead(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(8)
		sampler := start(t, s)
		s.change(func() {
			for _, g := range s.gpus {
				g.delay, g.reads = time.Second, 0
			}
		})
		time.Sleep(time.Second)
		results := make([]*gpu.Snapshot, 50)
		Equal(t, "time for 8 GPUs of 1 s each", timed(func() {
			var wg sync.WaitGroup
			for i := range results {
				wg.Go(func() { results[i] = sampler.Snapshot() })
			}
			wg.Wait()
		}), time.Second)
		for _, r := range results {
			Equal(t, "snapshot", r, results[0])
		}
		time.Sleep(199 * time.Millisecond)
		Equal(t, "snapshot after 199 ms", sampler.Snapshot(), results[0])
		time.Sleep(time.Millisecond)
		Equal(t, "snapshot for a patient caller", sampler.Recent(5*time.Second), results[0])
		Equal(t, "reads", s.gpus[0].reads, 1)
		sampler.Snapshot()
		Equal(t, "reads after 200 ms", s.gpus[0].reads, 2)
	})
}

func TestGPUsFailOneByOne(t *testing.T) {
	for want, fault := range map[gpu.Status]func(*stubGPU){
		gpu.StatusLost:         func(g *stubGPU) { g.err = fmt.Errorf("read: %w", gpu.ErrLost) },
		gpu.StatusFailed:       func(g *stubGPU) { g.panics = true },
		gpu.StatusNoPermission: func(g *stubGPU) { g.err = &gpu.DriverError{Reason: gpu.ReasonNoPermission} },
	} {
		bubble(t, func(t *testing.T) {
			s := newStub(3)
			sampler := start(t, s)
			s.change(func() { fault(s.gpus[1]) })
			fresh(sampler)
			time.Sleep(10 * time.Minute)
			snapshot := fresh(sampler)
			Equal(t, "GPUs", summary(snapshot), "0:GPU-a:up 1:GPU-b:"+string(want)+" 2:GPU-c:up")
			Equal(t, "driver error", snapshot.DriverError, nil)
			Equal(t, "its temperature", snapshot.GPUs[1].Readings.TemperatureCelsius, gpu.Value{})
			Equal(t, "its model", snapshot.GPUs[1].Model, "H100")
			Equal(t, "its failed reads", snapshot.GPUs[1].ReadErrors.Down, 2)
			Equal(t, "closes, each of which could blind the others", s.closes, 0)

			s.change(func() { s.gpus[1].err, s.gpus[1].panics = nil, false })
			Equal(t, "status once it answers", fresh(sampler).GPUs[1].Status, gpu.StatusUp)
		})
	}
}

func TestHungGPUIsWaitedForOnce(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(3)
		sampler := start(t, s)
		hang := make(chan struct{})
		s.change(func() { s.gpus[1].hang, s.gpus[1].reads = hang, 0 })
		time.Sleep(time.Second)
		began := time.Now()
		Equal(t, "first wait", timed(func() { sampler.Snapshot() }), 3*time.Second)
		for range 20 { // Long enough for several rediscoveries.
			time.Sleep(15 * time.Second)
			Equal(t, "later wait", timed(func() { sampler.Snapshot() }), 0)
		}
		snapshot := sampler.Snapshot()
		Equal(t, "GPUs", summary(snapshot), "0:GPU-a:up 1:GPU-b:hung 2:GPU-c:up")
		Equal(t, "hung since", snapshot.GPUs[1].StatusSince, began)
		s.change(func() { Equal(t, "calls in the driver", s.gpus[1].reads, 1) })

		close(hang)
		synctest.Wait()
		s.change(func() { s.gpus[1].readings.TemperatureCelsius = gpu.Some(70.0) })
		Equal(t, "temperature after release", fresh(sampler).GPUs[1].Readings.TemperatureCelsius, gpu.Some(70.0))
	})
}

func TestSlowGPUIsNeverHungForLong(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(2)
		sampler := start(t, s, gpu.WithTimeout(time.Second))
		s.change(func() { s.gpus[0].delay = 2 * time.Second })
		for range 10 {
			g := fresh(sampler).GPUs[0]
			Equal(t, "time hung", time.Since(g.StatusSince), time.Second)
			time.Sleep(10 * time.Second)
		}
	})
}

func TestDriverIsRetriedWithBackoff(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(1)
		s.discoverErr = errors.New("odd")
		sampler := start(t, s)
		Equal(t, "reason", sampler.Snapshot().DriverError.Reason, gpu.ReasonOther)
		Equal(t, "source", sampler.Snapshot().Driver.Source, "stub")
		time.Sleep(100 * time.Second)
		var gaps []time.Duration
		s.change(func() {
			for i := range s.discoveries[1:] {
				gaps = append(gaps, s.discoveries[i+1].Sub(s.discoveries[i]))
			}
			s.discoverErr = nil
		})
		Equal(t, "gaps", fmt.Sprint(gaps), "[1s 2s 4s 8s 16s 30s 30s]")
		time.Sleep(30 * time.Second)
		Equal(t, "GPUs", summary(sampler.Snapshot()), "0:GPU-a:up")
		Equal(t, "driver error", sampler.Snapshot().DriverError, nil)
	})
}

func TestHungDiscovery(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(1)
		s.discoverHang = make(chan struct{})
		sampler := start(t, s)
		Equal(t, "first wait", timed(func() { sampler.Snapshot() }), 3*time.Second)
		time.Sleep(time.Hour)
		Equal(t, "later wait", timed(func() { sampler.Snapshot() }), 0)
		Equal(t, "reason", sampler.Snapshot().DriverError.Reason, gpu.ReasonTimeout)
		s.change(func() { Equal(t, "calls in the driver", len(s.discoveries), 1) })
		close(s.discoverHang)
		Equal(t, "GPUs", summary(fresh(sampler)), "0:GPU-a:up")
	})
}

func TestGPUsKeepTheirIdentityWithNoDriver(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(2)
		sampler := start(t, s)
		s.reload(sampler, func() { s.discoverErr = &gpu.DriverError{Reason: gpu.ReasonVersionMismatch} })
		snapshot := fresh(sampler)
		Equal(t, "GPUs", summary(snapshot), "0:GPU-a:no_driver 1:GPU-b:no_driver")
		Equal(t, "reason", snapshot.DriverError.Reason, gpu.ReasonVersionMismatch)
	})
}

func TestCloseLeavesAStuckDriverOpen(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(2)
		hang := make(chan struct{})
		s.gpus[0].hang = hang
		sampler := gpu.NewSampler(s)
		sampler.Snapshot()
		Equal(t, "wait", timed(func() { Equal(t, "error", sampler.Close(), gpu.ErrStuck) }), 3*time.Second)
		s.change(func() { Equal(t, "closes", s.closes, 0) })

		close(hang)
		Equal(t, "second error", sampler.Close(), nil)
		Equal(t, "closes once it is free", s.closes, 1)
		Equal(t, "GPUs after the end", summary(sampler.Snapshot()), "0:GPU-a:no_driver 1:GPU-b:no_driver")
	})
}

func TestXidsAreCounted(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(2)
		sampler := start(t, s)
		before := sampler.Snapshot()
		raise := func(code int, uuid, pci string) {
			s.events <- gpu.Event{Time: time.Now(), Kind: gpu.EventXid, Code: code, UUID: uuid, PCIBusID: pci}
		}
		raise(79, "GPU-b", "")
		raise(31, "GPU-b", "")
		time.Sleep(time.Minute)
		last := time.Now()
		raise(31, "", address(1))
		raise(123456, "GPU-b", "")
		s.reload(sampler, func() {})

		got := fresh(sampler)
		want := []gpu.XidCount{
			{Code: 31, Count: 2, Last: last},
			{Code: 79, Count: 1, Last: last.Add(-time.Minute)},
			{Code: 999, Count: 1, Last: last},
		}
		Equal(t, "Xids", fmt.Sprint(got.GPUs[1].Xids), fmt.Sprint(want))
		Equal(t, "Xids of the other GPU", len(got.GPUs[0].Xids), 0)
		Equal(t, "Xids in an older snapshot", len(before.GPUs[1].Xids), 0)
	})
}

func TestLateResultIsNotServed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(2)
		sampler := start(t, s)
		s.change(func() { s.gpus[0].delay = 10 * time.Second })
		fresh(sampler)
		s.change(func() { s.gpus[1].delay = 2 * time.Second })
		time.Sleep(6 * time.Second) // GPU 0 returns while this round waits for GPU 1.
		Equal(t, "GPUs", summary(sampler.Snapshot()), "0:GPU-a:hung 1:GPU-b:up")
	})
}

func TestSlowStartIsNotAHungGPU(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(1)
		s.discoverDelay, s.gpus[0].delay = 2800*time.Millisecond, 400*time.Millisecond
		sampler := start(t, s)
		first := sampler.Snapshot()
		Equal(t, "GPUs", summary(first), "")
		Equal(t, "reason", first.DriverError.Reason, gpu.ReasonTimeout)
		Equal(t, "GPUs at the next try", summary(sampler.Snapshot()), "0:GPU-a:up")
	})
}

func TestOnlyGPUStaysLostWhenTheDriverThenFails(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(1)
		sampler := start(t, s)
		s.change(func() { s.gpus[0].err, s.discoverErr = gpu.ErrLost, errUnknown })
		fresh(sampler)
		time.Sleep(time.Minute)
		Equal(t, "GPUs", summary(fresh(sampler)), "0:GPU-a:lost")
		Equal(t, "reason", sampler.Snapshot().DriverError.Reason, gpu.ReasonOther)
	})
}

func TestStaleListIsMadeAnew(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := newStub(1)
		sampler := start(t, s)
		s.change(func() { s.stale = true })
		for range 30 {
			time.Sleep(10 * time.Second)
			Equal(t, "GPUs", summary(sampler.Snapshot()), "0:GPU-a:up")
		}
		s.change(func() { Equal(t, "closes", s.closes, 1) })
	})
}
