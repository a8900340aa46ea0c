package health

import (
	"slices"

	"github.com/gputl/gputl/collector/gpu"
)

// maxRecords bounds the records that lines of a log can cause.
const maxRecords = 256

func (ev *evaluator) byUUID(uuid string) *record {
	for _, r := range ev.GPUs {
		if r.Device.UUID == uuid {
			return r
		}
	}
	return nil
}

// byAddress returns the record of the GPU in a slot, or nil.
// A GPU that is missing or has not given its UUID keeps its old address, so two records can have the same one.
func (ev *evaluator) byAddress(address string) *record {
	var found *record
	for _, r := range ev.GPUs {
		if address == "" || r.Device.PCIBusID != address {
			continue
		}
		if found == nil || ev.hasBetterClaim(r, found) {
			found = r
		}
	}
	return found
}

// hasBetterClaim reports whether a GPU is more likely than another to be at the address that both records have.
func (ev *evaluator) hasBetterClaim(r, other *record) bool {
	if !r.Device.HasUUID() || !other.Device.HasUUID() {
		return false
	}
	if ev.isPresent(r) {
		return true
	}
	// Before the first snapshot, the stored findings tell which of the two was there last.
	return other.isMissing() && !r.isMissing()
}

func (ev *evaluator) isPresent(r *record) bool {
	if ev.latest == nil {
		return false
	}
	g := ev.latest.Find(r.Device.UUID)
	return g != nil && g.Present()
}

func (r *record) isMissing() bool { return r.find(presence, string(gpu.StatusMissing)) != nil }

// recordFor returns the record that an event belongs to, or nil if there is no room for one.
func (ev *evaluator) recordFor(event gpu.Event) *record {
	atAddress := ev.byAddress(event.PCIBusID)
	// The UUID decides if the GPUs have changed places, or one was replaced, since the record was made.
	// One that any user could have logged counts only where the address is of no help.
	hasUUID := event.UUID != "" && !ev.review
	uuidDecides := hasUUID && (event.Origin != gpu.OriginLog || atAddress == nil)
	if uuidDecides {
		if r := ev.byUUID(event.UUID); r != nil {
			return r
		}
	}
	if atAddress != nil {
		isAnotherGPU := uuidDecides && atAddress.Device.HasUUID()
		if !isAnotherGPU {
			return atAddress
		}
	}
	return ev.standInRecord(event.PCIBusID)
}

// standInRecord returns the record of a GPU that is known only by its address, and makes it if there is room.
func (ev *evaluator) standInRecord(address string) *record {
	r := ev.byUUID("pci:" + address)
	if r == nil && address != "" && len(ev.GPUs) < maxRecords {
		r = &record{Device: gpu.Device{UUID: "pci:" + address, PCIBusID: address}}
		ev.GPUs = append(ev.GPUs, r)
	}
	return r
}

// logOnlyRecords returns the records that only a log knows of: those with no UUID and no GPU in the snapshot.
func (ev *evaluator) logOnlyRecords(snapshot *gpu.Snapshot) []*record {
	var records []*record
	for _, r := range ev.GPUs {
		isThisGPU := func(g gpu.GPU) bool { return g.UUID == r.Device.UUID }
		if !r.Device.HasUUID() && !slices.ContainsFunc(snapshot.GPUs, isThisGPU) {
			records = append(records, r)
		}
	}
	return records
}
