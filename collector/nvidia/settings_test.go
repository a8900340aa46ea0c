//go:build linux && cgo && !gpu

package nvidia

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestAdjust(t *testing.T) {
	r := newRig(t, 2)
	g, uuid := lib.GPU(1), fakenvml.UUID(1)
	g.SetAll(map[string]int64{"power.limit": 700000, "field.190": 650000, "persistence": 1, "locked": 0})
	r.open()
	Equal(
		t, "the limit that was set, not the one enforced", Must(r.sampler.Adjust(uuid, gpu.Settings{})).PowerLimitWatts,
		gpu.Some(700.0),
	)

	to := gpu.Settings{PowerLimitWatts: gpu.Some(400.5), PersistenceMode: gpu.Some(false)}
	Equal(t, "settings", Must(r.sampler.Adjust(uuid, to)), to)
	s := r.scrapeAfter(time.Second)
	s.Want(t, "gpu_power_limit_watts", 650, 400.5)
	s.Want(t, "gpu_persistence_mode", 1, 0)
	for clocks, want := range map[gpu.ClockRange]int64{{MinHertz: 1e9, MaxHertz: 1.4e9}: 1000_1400, {}: 0} {
		Must(r.sampler.Adjust(uuid, gpu.Settings{LockedClocks: gpu.Some(clocks)}))
		Equal(t, "locked clocks", g.Get("locked"), want)
	}

	g.Fail("nvmlDeviceSetPersistenceMode", fakenvml.NoPermission)
	for settings, want := range map[gpu.Settings]string{
		{PersistenceMode: gpu.Some(true)}: "takes root",
		// In milliwatts, this is 400 W past what 32 bits hold.
		{PowerLimitWatts: gpu.Some(4295367.296)}: "does not take that value",
	} {
		_, err := r.sampler.Adjust(uuid, settings)
		ErrorContains(t, "error", err, want)
	}
	r.scrape().Want(t, "gpu_up", 1, 1)
}

func TestXidsArriveAfterAHandleIsRenewed(t *testing.T) {
	r := newRig(t, 2)
	lib.GPU(1).SetAll(map[string]int64{"persistence": 1, "handle.renewed": 1})
	source := r.source().(*driver)
	r.openOn(source)
	r.await("gpu_xid_watched", 1, 1)

	// The race detector takes any two calls into C as ordered, so the handles are searched here with none.
	ctx, stop := context.WithCancel(t.Context())
	var searching sync.WaitGroup
	searching.Go(func() {
		for ctx.Err() == nil {
			source.event(nvml.EventData{})
		}
	})
	for i := range 21 {
		Must(r.sampler.Adjust(fakenvml.UUID(1), gpu.Settings{PersistenceMode: gpu.Some(i%2 == 1)}))
	}
	stop()
	searching.Wait()

	lib.RaiseXid(1, 48)
	r.await("gpu_xid_errors_total gpu=1 xid=48", 1)
}

func TestAStuckChangeHoldsUpNoOtherGPU(t *testing.T) {
	r := newRig(t, 2)
	r.timeout = 500 * time.Millisecond
	r.await("gpu_up", 1, 1)
	lib.GPU(1).Hang("nvmlDeviceSetPersistenceMode")
	change := gpu.Settings{PersistenceMode: gpu.Some(false)}
	_, err := r.sampler.Adjust(fakenvml.UUID(1), change)
	ErrorIs(t, "error of the first change", err, gpu.ErrStuck)
	r.await("gpu_up", 1, 0)
	_, err = r.sampler.Adjust(fakenvml.UUID(1), change)
	if err == nil || errors.Is(err, gpu.ErrStuck) {
		t.Errorf("error of a second change = %v, want it refused before it reaches the driver", err)
	}
	Equal(t, "calls in the driver", lib.Count(fakenvml.Hanging), 1)
}
