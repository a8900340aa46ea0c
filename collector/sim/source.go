// Package sim simulates GPUs, for demonstrations and tests. Their power, heat
// and clocks follow a seeded load, and they can be made to fail.
//
// The figures are believable, but they are not measurements of any hardware.
package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// Source is a simulated machine. It is a [gpu.Source], a [gpu.EventSource] and a [gpu.Adjuster].
type Source struct {
	now func() time.Time

	mu      sync.Mutex
	devices []*device
	// emit is nil while nothing watches. Events then wait in queued.
	emit   func(gpu.Event)
	queued []gpu.Event
}

type config struct {
	gpus []GPU
	seed uint64
	now  func() time.Time
}

// An Option configures a Source.
type Option func(*config)

// WithGPUs sets the machine's GPUs. The default is eight H100s.
func WithGPUs(gpus ...GPU) Option { return func(c *config) { c.gpus = gpus } }

// WithSeed picks one of many machines. A seed always gives the same UUIDs and the same load.
func WithSeed(seed uint64) Option { return func(c *config) { c.seed = seed } }

// WithClock replaces the clock, so that a test can pass days in an instant.
func WithClock(now func() time.Time) Option { return func(c *config) { c.now = now } }

// maxGPUs is how many fit the simulated PCI bus.
const maxGPUs = 128

// NewSource returns a simulated machine. It fails if a GPU is not one that can be simulated.
func NewSource(options ...Option) (*Source, error) {
	c := config{gpus: slices.Repeat([]GPU{{Model: "H100"}}, 8), now: time.Now}
	for _, option := range options {
		option(&c)
	}
	if len(c.gpus) > maxGPUs {
		return nil, fmt.Errorf("%d simulated GPUs are too many; the most is %d", len(c.gpus), maxGPUs)
	}
	s := &Source{now: c.now}
	for index, g := range c.gpus {
		d, err := newDevice(g, index, c.seed, c.now())
		if err != nil {
			return nil, err
		}
		s.devices = append(s.devices, d)
	}
	return s, nil
}

// Discover lists the GPUs.
func (s *Source) Discover(context.Context) (gpu.Inventory, error) {
	inventory := gpu.Inventory{Driver: gpu.Driver{Source: "sim", Version: "580.105.08", CUDAVersion: "13.0"}}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.driverGone() {
		return inventory, errNoDriver
	}
	for _, d := range s.devices {
		inventory.Devices = append(inventory.Devices, d.id)
	}
	return inventory, nil
}

// Read brings a GPU up to the present, and reads it. A GPU that hangs blocks
// until it is healed or, unlike a real one, until ctx ends.
func (s *Source) Read(ctx context.Context, id gpu.Device) (gpu.Readings, error) {
	d, err := s.find(id.UUID)
	if err != nil {
		return gpu.Readings{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for d.hang != nil {
		released := d.hang
		s.mu.Unlock()
		select {
		case <-released:
		case <-ctx.Done():
		}
		s.mu.Lock()
		if ctx.Err() != nil {
			return gpu.Readings{}, ctx.Err()
		}
	}
	switch {
	case s.driverGone():
		return gpu.Readings{}, errNoDriver
	case d.has("lost"):
		return gpu.Readings{}, gpu.ErrLost
	case d.has("missing"):
		return gpu.Readings{}, gpu.ErrMissing
	case d.has("errors"):
		return gpu.Readings{}, errors.New("simulated unknown error")
	}
	d.advance(s.now())
	r := d.readings()
	d.showFaults(&r)
	return r, nil
}

// Close does nothing: the machine and its faults go on.
func (*Source) Close() error { return nil }

// WatchEvents reports the events that Fault raises.
func (s *Source) WatchEvents(ctx context.Context, emit func(gpu.Event)) error {
	s.setEmit(emit)
	<-ctx.Done()
	s.setEmit(nil)
	return nil
}

func (s *Source) setEmit(emit func(gpu.Event)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.emit = emit
	if emit == nil {
		return
	}
	for _, event := range s.queued {
		emit(event)
	}
	s.queued = nil
}

// find takes a UUID, an index or a PCI address. It looks for a UUID first, since each read gives one.
func (s *Source) find(id string) (*device, error) {
	for _, d := range s.devices {
		if d.id.UUID == id {
			return d, nil
		}
	}
	for _, d := range s.devices {
		if d.id.Is(id) {
			return d, nil
		}
	}
	return nil, fmt.Errorf("%w: %q", gpu.ErrUnknownGPU, id)
}
