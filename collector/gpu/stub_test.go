package gpu_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// A stub is a Source that, like NVML, lists GPUs by index and cannot be interrupted.
type stub struct {
	mu                       sync.Mutex
	gpus                     []*stubGPU
	expected, withheld       []string
	discoverErr              error
	discoverHang             chan struct{}
	discoverDelay            time.Duration
	stale                    bool
	discoveries              []time.Time
	closes, inside, overlaps int
	events                   chan gpu.Event
}

type stubGPU struct {
	id         gpu.Device
	readings   gpu.Readings
	err, idErr error
	hang       chan struct{}
	delay      time.Duration
	panics     bool
	reads      int
}

func address(n int) string { return fmt.Sprintf("0000:%02x:00.0", 0x10+n) }

func newStub(count int) *stub {
	s := &stub{events: make(chan gpu.Event)}
	for i := range count {
		s.gpus = append(s.gpus, &stubGPU{
			id:       gpu.Device{UUID: fmt.Sprintf("GPU-%c", 'a'+i), PCIBusID: address(i), Model: "H100"},
			readings: gpu.Readings{TemperatureCelsius: gpu.Some(50.0 + float64(i))},
		})
	}
	return s
}

func (s *stub) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// block is called with the lock held.
func (s *stub) block(hang chan struct{}, delay time.Duration) {
	s.inside++
	s.mu.Unlock()
	if hang != nil {
		<-hang
	}
	time.Sleep(delay)
	s.mu.Lock()
	s.inside--
}

func (s *stub) Discover(context.Context) (gpu.Inventory, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discoveries = append(s.discoveries, time.Now())
	s.block(s.discoverHang, s.discoverDelay)
	inventory := gpu.Inventory{
		Driver:   gpu.Driver{Source: "stub"},
		Expected: s.expected,
		Withheld: s.withheld,
		Stale:    s.stale,
	}
	for i := range s.gpus {
		inventory.Devices = append(inventory.Devices, gpu.Device{Index: gpu.Some(i)})
	}
	return inventory, s.discoverErr
}

func (s *stub) Identify(_ context.Context, d gpu.Device) (gpu.Device, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.gpus[d.Index.Or(-1)]
	if g.idErr != nil {
		s.block(g.hang, 0)
	}
	id := g.id
	id.Index = d.Index
	return id, g.idErr
}

func (s *stub) Read(_ context.Context, d gpu.Device) (gpu.Readings, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.gpus, func(g *stubGPU) bool { return g.id.PCIBusID == d.PCIBusID })
	if i < 0 {
		return gpu.Readings{}, gpu.ErrLost
	}
	g := s.gpus[i]
	g.reads++
	if g.panics {
		panic("slice bounds out of range")
	}
	s.block(g.hang, g.delay)
	return g.readings, g.err
}

func (s *stub) Close() error {
	s.change(func() {
		s.closes++
		s.overlaps += s.inside
		s.stale = false
	})
	return nil
}

func (s *stub) WatchEvents(ctx context.Context, emit func(gpu.Event)) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case e := <-s.events:
			emit(e)
		}
	}
}

// reload makes the driver go away and come back, changed by f.
func (s *stub) reload(sampler *gpu.Sampler, f func()) {
	setAll := func(err error) {
		for _, g := range s.gpus {
			g.err = err
		}
	}
	s.change(func() { setAll(&gpu.DriverError{Reason: gpu.ReasonDriverNotLoaded}) })
	fresh(sampler)
	s.change(func() {
		setAll(nil)
		f()
	})
	time.Sleep(2 * time.Second)
}

// bubble runs a test on a fake clock. It fails if a goroutine is left over.
func bubble(t *testing.T, test func(*testing.T)) { synctest.Test(t, test) }

func start(t *testing.T, s *stub, options ...gpu.Option) *gpu.Sampler {
	sampler := gpu.NewSampler(s, options...)
	t.Cleanup(func() {
		if err := sampler.Close(); err != nil {
			t.Error(err)
		}
		if s.overlaps > 0 {
			t.Error("the source was closed under a call")
		}
	})
	synctest.Wait()
	return sampler
}

func fresh(s *gpu.Sampler) *gpu.Snapshot {
	time.Sleep(250 * time.Millisecond)
	return s.Snapshot()
}

// summary gives each GPU as index:uuid:status.
func summary(s *gpu.Snapshot) string {
	var parts []string
	for _, g := range s.GPUs {
		parts = append(parts, fmt.Sprintf("%s:%s:%s", g.Index, g.UUID, g.Status))
	}
	return strings.Join(parts, " ")
}

func timed(f func()) time.Duration {
	started := time.Now()
	f()
	return time.Since(started)
}
