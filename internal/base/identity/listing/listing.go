// Package listing turns a snapshot into the input of package identity. That package cannot do so itself, because
// package gpu imports it.
package listing

import (
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/identity"
)

// Of returns what a snapshot says of the machine's GPUs.
func Of(snapshot *gpu.Snapshot) identity.Listing {
	// This function is small enough to be inlined, so the list can be on its caller's stack.
	return fill(make([]identity.GPU, 0, identity.UsualMaxGPUs), snapshot)
}

func fill(identified []identity.GPU, snapshot *gpu.Snapshot) identity.Listing {
	driverAnswers := snapshot.DriverError == nil && !snapshot.Paused
	complete := driverAnswers && snapshot.AllNamed()
	for i := range snapshot.GPUs {
		g := &snapshot.GPUs[i]
		if g.Present() {
			identified = append(identified, identity.GPU{UUID: g.UUID, Address: g.PCIBusID})
		}
		// While the driver is being unloaded, some GPUs may still answer. The others have not left the machine.
		if g.Status == gpu.StatusNoDriver {
			complete = false
		}
	}
	return identity.Listing{Identified: identified, Complete: complete, Withheld: snapshot.Withheld}
}
