package registry

import (
	"slices"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/identity"
	"github.com/gputl/gputl/internal/base/identity/listing"
)

// following returns the state after the changes of hardware that a snapshot shows. That is nearly always s itself.
func (s *state) following(snapshot *gpu.Snapshot) *state {
	neverUsed := len(s.GPUs) == 0 && len(s.Aside) == 0 && len(s.Machine) == 0
	if neverUsed || snapshot.Time.Before(s.changedAt) {
		return s
	}
	result := s.compare(listing.Of(snapshot))
	if !s.isAffectedBy(result) {
		return s
	}

	next := s.clone()
	next.changedAt = snapshot.Time
	if result.OtherMachine {
		next.Machine = nil
	}
	for _, change := range result.Changes {
		switch change.Kind {
		case identity.New:
			next.attach(listedDevice(snapshot, change.UUID))
			// While another GPU is undecided, this one must stay new: it may prove to have replaced that one.
			if result.Settled() {
				next.Machine = append(next.Machine, change.UUID)
			}
		case identity.Moved:
			next.attach(listedDevice(snapshot, change.UUID))
		case identity.Replaced:
			old := next.setAside(change.UUID)
			next.inherit(listedDevice(snapshot, change.Successor), old)
		case identity.Foreign:
			// A cloned image or a moved virtual machine must not miss the GPUs of the original.
			next.setAside(change.UUID)
		}
	}
	return next
}

// listedDevice returns the device of a GPU that is in the snapshot.
func listedDevice(snapshot *gpu.Snapshot, uuid string) gpu.Device {
	i := slices.IndexFunc(snapshot.GPUs, func(g gpu.GPU) bool { return g.UUID == uuid })
	return snapshot.GPUs[i].Device
}

// compare asks package identity what has become of the GPUs that the state knows.
func (s *state) compare(listed identity.Listing) identity.Result {
	known := make([]identity.Known, 0, identity.UsualMaxGPUs)
	for i := range s.GPUs {
		device := &s.GPUs[i].Device
		known = append(known, identity.Known{
			GPU:         identity.GPU{UUID: device.UUID, Address: device.PCIBusID},
			Provisional: !slices.Contains(s.Machine, device.UUID),
		})
	}
	for _, uuid := range s.Machine {
		if indexOf(s.GPUs, uuid) >= 0 {
			continue
		}
		// The slot of a GPU that is not registered is not stored, so it is taken to be where the GPU is now.
		now, _ := listed.Find(uuid)
		known = append(known, identity.Known{GPU: identity.GPU{UUID: uuid, Address: now.Address}})
	}
	return identity.Compare(known, listed)
}

// isAffectedBy reports whether a result changes the state.
func (s *state) isAffectedBy(result identity.Result) bool {
	return slices.ContainsFunc(result.Changes, func(change identity.Change) bool {
		switch change.Kind {
		case identity.New:
			return result.Settled() || indexOf(s.Aside, change.UUID) >= 0
		case identity.Moved, identity.Replaced, identity.Foreign:
			return true
		}
		return false
	})
}

// attach puts a GPU's own registration in force, in the GPU's present slot. It does nothing if there is none.
func (s *state) attach(device gpu.Device) {
	if entry, ok := s.takeAnywhere(device.UUID); ok {
		s.put(device, entry.Registration)
	}
}

// inherit gives a GPU the pool and tags of the one that it replaced, unless it has a registration of its own.
func (s *state) inherit(successor gpu.Device, old gpu.Registration) {
	hasOwn := indexOf(s.GPUs, successor.UUID) >= 0
	nothingToPassOn := old.Pool == "" && len(old.Tags) == 0
	if hasOwn || nothingToPassOn {
		return
	}
	s.put(successor, gpu.Registration{Pool: old.Pool, Tags: old.Tags})
}
