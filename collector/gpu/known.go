package gpu

import (
	"cmp"
	"slices"
	"time"
)

// knownGPUs remembers GPUs across driver loads, so that one that stops answering keeps its identity and its counts.
type knownGPUs struct {
	records []*record
	// earlyXids holds the Xids of GPUs that have no record yet, by UUID or PCI address.
	earlyXids map[string][]XidCount
	// forgotten holds the addresses at which a GPU that the driver does not list is not missing.
	forgotten []string
}

// maxEarlyGPUs bounds knownGPUs.earlyXids. No machine has this many GPUs.
const maxEarlyGPUs = 1024

// A record is what the Sampler remembers of one GPU.
type record struct {
	device Device
	// provisional is as in identity.Known.
	provisional bool
	status      Status
	statusSince time.Time
	xids        []XidCount
	readErrors  ReadErrors
}

// setStatus sets the record's status, and returns the record as a GPU with no readings.
func (r *record) setStatus(status Status, detail string, now time.Time) GPU {
	if r.status != status {
		r.status = status
		r.statusSince = now
	}
	return GPU{
		Device:       r.device,
		Status:       status,
		StatusDetail: detail,
		StatusSince:  r.statusSince,
		Xids:         r.xids,
		ReadErrors:   r.readErrors,
	}
}

// Remember tells the Sampler of GPUs that were seen before it started. Those
// that the driver does not list show as missing, and one that cannot say its
// UUID is known by its address.
func (s *Sampler) Remember(devices ...Device) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, device := range devices {
		if !device.HasUUID() || s.known.byUUID(device.UUID) != nil {
			continue
		}
		s.last = nil
		if unidentified := s.known.byUUID("pci:" + device.PCIBusID); unidentified != nil {
			device.Index = unidentified.device.Index
			unidentified.device = device
		} else {
			device.Index = Optional[int]{}
			s.known.records = append(s.known.records, &record{device: device})
		}
	}
}

// Forget stops a GPU from showing as missing. It shows again if the driver lists it.
func (s *Sampler) Forget(d Device) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = nil
	s.known.records = slices.DeleteFunc(s.known.records, func(r *record) bool { return r.device.UUID == d.UUID })
	if !d.HasUUID() && !s.known.isForgotten(d.PCIBusID) {
		s.known.forgotten = append(s.known.forgotten, d.PCIBusID)
	}
}

func (k *knownGPUs) byUUID(uuid string) *record {
	for _, r := range k.records {
		if r.device.UUID == uuid {
			return r
		}
	}
	return nil
}

func (k *knownGPUs) isForgotten(address string) bool { return slices.Contains(k.forgotten, address) }

func (k *knownGPUs) unforget(address string) {
	k.forgotten = slices.DeleteFunc(k.forgotten, func(forgotten string) bool { return forgotten == address })
}

// countXid counts an Xid in its GPU's record. It ignores other events.
func (k *knownGPUs) countXid(e Event) {
	if e.Kind != EventXid || e.Repeat || e.Place.EarlierBoot {
		return
	}
	id := cmp.Or(e.PCIBusID, e.UUID)
	for _, r := range k.records {
		if id == r.device.PCIBusID || e.UUID == r.device.UUID {
			r.xids = countXid(r.xids, e)
			return
		}
	}
	if k.earlyXids == nil {
		k.earlyXids = map[string][]XidCount{}
	}
	if k.earlyXids[id] != nil || len(k.earlyXids) < maxEarlyGPUs {
		k.earlyXids[id] = countXid(k.earlyXids[id], e)
	}
}

// adoptEarlyXids gives each record the Xids that came before it was made.
func (k *knownGPUs) adoptEarlyXids() {
	for _, r := range k.records {
		for _, id := range [...]string{r.device.UUID, r.device.PCIBusID} {
			for _, count := range k.earlyXids[id] {
				r.xids = addXids(r.xids, count)
			}
			delete(k.earlyXids, id)
		}
	}
}
