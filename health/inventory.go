package health

import (
	"slices"

	"github.com/gputl/gputl/collector/gpu"
)

// maxRecords bounds the records that lines of a log can cause.
const maxRecords = 256

func (j *evaluator) byUUID(uuid string) *record {
	for _, r := range j.GPUs {
		if r.Device.UUID == uuid {
			return r
		}
	}
	return nil
}

func (j *evaluator) byAddress(address string) *record {
	for _, r := range j.GPUs {
		if address != "" && r.Device.PCIBusID == address {
			return r
		}
	}
	return nil
}

// recordFor returns the record that an event belongs to, or nil if there is no room for one.
func (j *evaluator) recordFor(e gpu.Event) *record {
	r := j.byAddress(e.PCIBusID)
	// The UUID decides if the GPUs have changed places, or one was replaced, since the record was made.
	if named := e.UUID != "" && !j.review && (e.Origin != gpu.OriginLog || r == nil); named && j.byUUID(e.UUID) != nil {
		return j.byUUID(e.UUID)
	}
	stale := r != nil && r.Device.HasUUID() && e.UUID != "" && e.Origin != gpu.OriginLog && !j.review
	if r != nil && !stale {
		return r
	}
	if r = j.byUUID("pci:" + e.PCIBusID); r == nil && e.PCIBusID != "" && len(j.GPUs) < maxRecords {
		r = &record{Device: gpu.Device{UUID: "pci:" + e.PCIBusID, PCIBusID: e.PCIBusID}}
		j.GPUs = append(j.GPUs, r)
	}
	return r
}

// drop forgets the records of GPUs that are no longer this machine's.
func (j *evaluator) drop(gone func(*record) bool) {
	j.GPUs = slices.DeleteFunc(j.GPUs, func(r *record) bool {
		if !gone(r) {
			return false
		}
		if j.changed = true; r.Device.HasUUID() {
			j.dropped = append(j.dropped, r.Device)
		}
		return true
	})
}

// takeStock brings the records in line with the GPUs that are there.
func (j *evaluator) takeStock(s *gpu.Snapshot) {
	j.noticeClone(s)
	for i := range s.GPUs {
		g := &s.GPUs[i]
		if !g.Present() {
			continue
		}
		r := j.byUUID(g.UUID)
		if r == nil {
			r = &record{provisional: !s.AllNamed()}
			j.GPUs = append(j.GPUs, r)
		}
		r.Hearsay = false
		if r.Device != g.Device && (g.Up() || r.Device.UUID == "") {
			if r.Device.PCIBusID != g.PCIBusID {
				r.Baseline = baseline{} // Another slot has other lanes and links.
			}
			r.Device, j.changed = g.Device, true
			j.Forgotten = slices.DeleteFunc(j.Forgotten, func(address string) bool { return address == g.PCIBusID })
		}
	}

	j.expectRegistered(s)

	// Only now can it be said who has left a place, since GPUs may have changed places among themselves.
	for i := range s.GPUs {
		if g := &s.GPUs[i]; g.Present() && g.PCIBusID != "" {
			heir := j.byUUID(g.UUID)
			j.drop(func(old *record) bool {
				if old == heir || old.Device.PCIBusID != g.PCIBusID {
					return false
				}
				if !old.Device.HasUUID() {
					heir.adopt(old)
					return true
				}
				moved := s.Find(old.Device.UUID)
				return (moved == nil || !moved.Present()) && !isBeingNamed(s)
			})
		}
	}
}

// noticeClone forgets all GPUs if none of them is there and others are, as on a cloned image or a moved virtual machine.
func (j *evaluator) noticeClone(s *gpu.Snapshot) {
	if s.DriverError != nil || !s.AllNamed() {
		return
	}
	var fresh, known int
	for i := range s.GPUs {
		switch r := j.byUUID(s.GPUs[i].UUID); {
		case !s.GPUs[i].Present():
		case r == nil || r.provisional:
			fresh++
		default:
			known++
		}
	}
	if fresh > 0 && known == 0 {
		seen := func(r *record) bool { return r.Device.HasUUID() && !r.Hearsay && !r.provisional }
		if slices.ContainsFunc(j.GPUs, seen) {
			j.Forgotten = nil
		}
		j.drop(func(r *record) bool { return seen(r) && !slices.Contains(s.Withheld, r.Device.PCIBusID) })
	}
	for _, r := range j.GPUs {
		r.provisional = false
	}
}

// isBeingNamed reports whether a GPU has yet to answer the question who it is.
func isBeingNamed(s *gpu.Snapshot) bool {
	return slices.ContainsFunc(s.GPUs, func(g gpu.GPU) bool { return !g.HasUUID() && g.Status == gpu.StatusHung })
}

// adopt takes over the events that came before the GPU's UUID was known.
func (r *record) adopt(nameless *record) {
	for _, f := range nameless.Findings {
		if f.Event != nil && r.find(f.Check, f.Reason) == nil {
			r.Findings = append(r.Findings, f)
		}
	}
	r.Incidents = append(r.Incidents, nameless.Incidents...)
	if nameless.RecoveryAsked.After(r.RecoveryAsked) {
		r.RecoveryAsked = nameless.RecoveryAsked
	}
	if nameless.Contained.Pending {
		r.Contained = nameless.Contained
	}
}

// complete returns the snapshot with exactly the GPUs that get a verdict, each of which then has a record.
func (j *evaluator) complete(s *gpu.Snapshot) *gpu.Snapshot {
	if s.DriverError == nil && !s.Paused {
		j.withheld = s.Withheld
	}
	whole := len(s.GPUs) == len(j.GPUs)
	for i := 0; whole && i < len(s.GPUs); i++ {
		whole = j.byUUID(s.GPUs[i].UUID) != nil
	}
	if whole {
		return s
	}

	out := *s
	out.GPUs = nil
	for _, g := range s.GPUs {
		r := j.byUUID(g.UUID)
		if old := j.byAddress(g.PCIBusID); !g.HasUUID() && !g.Up() && old != nil && old.Device.HasUUID() {
			index := g.Index
			r, g.Device = old, old.Device
			g.Index = index
		}
		forgotten := g.Status == gpu.StatusMissing && slices.Contains(j.Forgotten, g.PCIBusID)
		if r == nil && (g.HasUUID() || forgotten) || out.Find(g.UUID) != nil {
			continue // The sampler has yet to hear that it was dropped.
		}
		if r == nil {
			j.GPUs = append(j.GPUs, &record{Device: g.Device})
		}
		out.GPUs = append(out.GPUs, g)
	}
	absent := gpu.GPU{Status: gpu.StatusMissing, StatusDetail: gpu.ErrMissing.Error()}
	if s.Paused {
		absent = gpu.GPU{Status: gpu.StatusPaused}
	} else if s.DriverError != nil {
		absent = gpu.GPU{Status: gpu.StatusNoDriver, StatusDetail: s.DriverError.Message}
	}
	for _, r := range j.GPUs {
		if r.Device.HasUUID() && out.Find(r.Device.UUID) == nil && !slices.Contains(j.withheld, r.Device.PCIBusID) {
			absent.Device = r.Device
			absent.Index = gpu.Optional[int]{}
			out.GPUs = append(out.GPUs, absent)
		}
	}
	return &out
}

// strays returns the records that only a log knows of: those with no UUID and no GPU in the snapshot.
func (j *evaluator) strays(s *gpu.Snapshot) (strays []*record) {
	for _, r := range j.GPUs {
		if !r.Device.HasUUID() && !slices.ContainsFunc(s.GPUs, func(g gpu.GPU) bool { return g.UUID == r.Device.UUID }) {
			strays = append(strays, r)
		}
	}
	return strays
}
