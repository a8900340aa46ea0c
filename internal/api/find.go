package api

import (
	"fmt"

	"github.com/gputl/gputl/collector/gpu"
)

// Find returns the GPU that an id names, or nil. See [gpu.Snapshot.Find].
func (l *GPUList) Find(id string) *GPU {
	var found *GPU
	for i := range l.GPUs {
		g := &l.GPUs[i]
		device := gpu.Device{Index: g.Index, UUID: g.UUID, PCIBusID: g.PCIBusID}
		// A missing GPU gives way to another that has taken its index or address.
		mayReplace := found == nil || found.Status == gpu.StatusMissing
		if mayReplace && device.Is(id) {
			found = g
		}
	}
	if found == nil {
		return l.findByName(id)
	}
	return found
}

// findByName returns the GPU that is registered under a name, or nil unless there is exactly one.
func (l *GPUList) findByName(name string) *GPU {
	var found *GPU
	for i := range l.GPUs {
		g := &l.GPUs[i]
		if name == "" || g.Registration == nil || g.Registration.Name != name {
			continue
		}
		if found != nil {
			return nil
		}
		found = g
	}
	return found
}

// Need is Find with an error that says why there is no such GPU.
func (l *GPUList) Need(id string) (*GPU, error) {
	if g := l.Find(id); g != nil {
		return g, nil
	}
	if l.Driver.Error != nil {
		return nil, UnknownGPU(id, l.Driver.Error.Message)
	}
	return nil, UnknownGPU(id, "")
}

// UnknownGPU is the error for an id that names no GPU. The driver's error may be "".
func UnknownGPU(id, driverError string) error {
	if driverError != "" {
		return fmt.Errorf("no GPU %.80q is known, and the driver cannot be used: %s", id, driverError)
	}
	return fmt.Errorf("no GPU %.80q; "+
		"an id is an index, a UUID, a PCI address, or a registered name that only one GPU has", id)
}
