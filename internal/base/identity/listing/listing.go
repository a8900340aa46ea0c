// Package listing turns a snapshot into the input of package identity. That package cannot do so itself, because
// package gpu imports it.
package listing

import (
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/identity"
)

// Of returns what a snapshot says of the machine's GPUs.
func Of(snapshot *gpu.Snapshot) identity.Listing {
	driverAnswers := snapshot.DriverError == nil && !snapshot.Paused
	listing := identity.Listing{
		Identified: make([]identity.GPU, 0, len(snapshot.GPUs)),
		Complete:   driverAnswers && snapshot.AllNamed(),
		Withheld:   snapshot.Withheld,
	}
	for i := range snapshot.GPUs {
		g := &snapshot.GPUs[i]
		if g.Present() {
			listing.Identified = append(listing.Identified, identity.GPU{UUID: g.UUID, Address: g.PCIBusID})
		}
		// While the driver is being unloaded, some GPUs may still answer. The others have not left the machine.
		if g.Status == gpu.StatusNoDriver {
			listing.Complete = false
		}
	}
	return listing
}
