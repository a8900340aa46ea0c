package registry

import (
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// stateVersion is the version of the stored form of state.
const stateVersion = 1

// maxAside bounds the registrations that wait for a GPU to come back. The oldest go first.
const maxAside = 256

// A state is all that the Registry stores. It is never changed once it is shared.
type state struct {
	GPUs []gpu.Registered `json:"gpus"`
	// Aside holds the registrations of GPUs that were replaced, or are another machine's.
	Aside []gpu.Registered `json:"aside,omitempty"`
	// Machine holds the UUIDs that have been seen here, registered or not. Any other is new.
	Machine []string `json:"machine"`
	// changedAt is the time of the snapshot that last changed the state. An older snapshot must not undo that.
	changedAt time.Time
}

// Valid reports whether stored state can be used.
func (s *state) Valid() bool {
	all := slices.Concat(s.GPUs, s.Aside)
	for i, entry := range all {
		uuidRepeats := indexOf(all, entry.Device.UUID) != i
		tagsRepeat := len(distinct(entry.Tags)) != len(entry.Tags)
		if !entry.Device.HasUUID() || uuidRepeats || tagsRepeat {
			return false
		}
	}
	return true
}

func (s *state) clone() *state {
	return &state{
		GPUs:      slices.Clone(s.GPUs),
		Aside:     slices.Clone(s.Aside),
		Machine:   slices.Clone(s.Machine),
		changedAt: s.changedAt,
	}
}

func indexOf(entries []gpu.Registered, uuid string) int {
	for i := range entries {
		if entries[i].Device.UUID == uuid {
			return i
		}
	}
	return -1
}

// take removes a GPU's entry from a list, and returns it.
func take(entries *[]gpu.Registered, uuid string) (gpu.Registered, bool) {
	i := indexOf(*entries, uuid)
	if i < 0 {
		return gpu.Registered{}, false
	}
	entry := (*entries)[i]
	*entries = slices.Delete(*entries, i, i+1)
	return entry, true
}

// takeAnywhere removes and returns a GPU's entry, whether it is in force or set aside.
func (s *state) takeAnywhere(uuid string) (gpu.Registered, bool) {
	if entry, ok := take(&s.GPUs, uuid); ok {
		return entry, true
	}
	return take(&s.Aside, uuid)
}

// put puts a registration in force. A stored device has no index, because that may change with each driver load.
func (s *state) put(device gpu.Device, registration gpu.Registration) gpu.Registered {
	device.Index = gpu.Optional[int]{}
	entry := gpu.Registered{Device: device, Registration: registration}
	s.GPUs = append(s.GPUs, entry)
	return entry
}

// setAside keeps a GPU's registration for the day that it comes back, and returns it.
func (s *state) setAside(uuid string) gpu.Registration {
	entry, ok := take(&s.GPUs, uuid)
	if !ok {
		return gpu.Registration{}
	}
	s.Aside = append(s.Aside, entry)
	excess := max(0, len(s.Aside)-maxAside)
	s.Aside = s.Aside[excess:]
	s.Machine = slices.DeleteFunc(s.Machine, func(seen string) bool { return seen == uuid })
	return entry.Registration
}

// find looks among the GPUs of a snapshot, and then among those that are registered but absent.
func (s *state) find(snapshot *gpu.Snapshot, id string) (gpu.Device, bool) {
	g := snapshot.Find(id)
	if g == nil || !g.HasUUID() {
		for _, entry := range s.GPUs {
			if entry.Device.Is(id) {
				return entry.Device, true
			}
		}
	}
	if g == nil {
		return gpu.Device{}, false
	}
	return g.Device, true
}

// distinct returns the tags without repeats. The result is never nil, so that it is a list in JSON.
func distinct(tags []string) []string {
	kept := []string{}
	for _, tag := range tags {
		if !slices.Contains(kept, tag) {
			kept = append(kept, tag)
		}
	}
	return kept
}
