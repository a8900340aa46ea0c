package health_test

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// An identifySpeed is how a GPU answers when it is asked for its UUID.
type identifySpeed string

const (
	identifiesAtOnce identifySpeed = "at once"
	identifiesSlowly identifySpeed = "slowly"
	neverIdentifies  identifySpeed = "never"
)

// A modelGPU is one physical GPU of the model test, in a slot or on the shelf.
type modelGPU struct {
	uuid string
	// xid is a code that no other GPU reports, so that a finding shows where it came from.
	xid         int
	speed       identifySpeed
	lost        bool
	remapFailed gpu.Flag
}

// A modelMachine is a Source that, like NVML, lists its GPUs by index and identifies them one by one.
type modelMachine struct {
	mu sync.Mutex
	// slots holds nil for an empty slot.
	slots [4]*modelGPU
	// busVisible is true if the addresses of the GPUs are known without the driver, as they are from sysfs.
	busVisible bool
	driverErr  error
}

func (m *modelMachine) change(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

// slotOf returns the slot that a GPU is in, or -1.
func (m *modelMachine) slotOf(g *modelGPU) int { return slices.Index(m.slots[:], g) }

// installed returns the GPUs in the order of the bus.
func (m *modelMachine) installed() []*modelGPU {
	return slices.DeleteFunc(slices.Clone(m.slots[:]), func(g *modelGPU) bool { return g == nil })
}

func (m *modelMachine) Discover(context.Context) (gpu.Inventory, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	inventory := gpu.Inventory{Driver: gpu.Driver{Source: "model", Version: "580.1"}}
	for index, g := range m.installed() {
		inventory.Devices = append(inventory.Devices, gpu.Device{Index: gpu.Some(index)})
		if m.busVisible {
			inventory.Expected = append(inventory.Expected, address(m.slotOf(g)))
		}
	}
	return inventory, m.driverErr
}

func (m *modelMachine) Identify(ctx context.Context, device gpu.Device) (gpu.Device, error) {
	m.mu.Lock()
	g := m.installed()[device.Index.Or(-1)]
	speed := g.speed
	identified := gpu.Device{UUID: g.uuid, Index: device.Index, PCIBusID: address(m.slotOf(g))}
	m.mu.Unlock()

	switch speed {
	case neverIdentifies:
		return device, gpu.ErrLost
	case identifiesSlowly:
		select {
		case <-time.After(time.Minute):
		case <-ctx.Done():
			return device, ctx.Err()
		}
	}
	return identified, nil
}

func (m *modelMachine) Read(_ context.Context, device gpu.Device) (gpu.Readings, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.installed()[device.Index.Or(-1)]
	switch {
	case m.driverErr != nil:
		return gpu.Readings{}, m.driverErr
	case g.lost:
		return gpu.Readings{}, gpu.ErrLost
	}
	return gpu.Readings{RemappedRows: gpu.RemappedRows{Failed: g.remapFailed}}, nil
}

func (*modelMachine) Close() error { return nil }
