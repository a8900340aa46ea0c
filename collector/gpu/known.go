package gpu

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A roster remembers GPUs across driver loads, so that one that stops
// answering keeps its identity and its counts.
type roster struct {
	records []*record
	// early holds the Xids of GPUs that have no record yet, by UUID or PCI address.
	early map[string][]XidCount
	// forgotten holds the addresses at which a GPU that the driver does not list is not missing.
	forgotten []string
}

// maxEarly bounds roster.early. No machine has this many GPUs.
const maxEarly = 1024

type record struct {
	device Device
	status Status
	since  time.Time
	xids   []XidCount
	errors ReadErrors
}

// enter sets the record's status, and returns it as a GPU with no readings.
func (r *record) enter(status Status, detail string, now time.Time) GPU {
	if r.status != status {
		r.status, r.since = status, now
	}
	return GPU{Device: r.device, Status: status, StatusDetail: detail, StatusSince: r.since, Xids: r.xids, ReadErrors: r.errors}
}

// Remember tells the Sampler of GPUs that were seen before it started. Those
// that the driver does not list show as missing, and one that cannot say its
// UUID is known by its address.
func (s *Sampler) Remember(devices ...Device) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range devices {
		if !d.HasUUID() || slices.ContainsFunc(s.roster.records, func(k *record) bool { return k.device.UUID == d.UUID }) {
			continue
		}
		d.Index, s.last = Optional[int]{}, nil
		if i := slices.IndexFunc(s.roster.records, func(k *record) bool { return k.device.UUID == "pci:"+d.PCIBusID }); i >= 0 {
			d.Index = s.roster.records[i].device.Index
			s.roster.records[i].device = d
		} else {
			s.roster.records = append(s.roster.records, &record{device: d})
		}
	}
}

// Forget stops a GPU from showing as missing. It shows again if the driver lists it.
func (s *Sampler) Forget(d Device) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = nil
	s.roster.records = slices.DeleteFunc(s.roster.records, func(k *record) bool { return k.device.UUID == d.UUID })
	if !d.HasUUID() && !slices.Contains(s.roster.forgotten, d.PCIBusID) {
		s.roster.forgotten = append(s.roster.forgotten, d.PCIBusID)
	}
}

// match returns the record of each device that the driver lists, and those of
// the GPUs that it should list but does not. It forgets all others.
func (r *roster) match(devices []Device, expected, withheld []string) (listed, missing []*record) {
	unlisted := locate(devices, expected)
	free := r.records
	take := func(is func(*record) bool) *record {
		i := slices.IndexFunc(free, is)
		if i < 0 {
			return nil
		}
		found := free[i]
		free = slices.Delete(free, i, i+1)
		return found
	}
	takeAt := func(address string) *record {
		return take(func(k *record) bool { return address != "" && k.device.PCIBusID == address })
	}

	// Those with a UUID choose first, so that a nameless one cannot take their record.
	listed = make([]*record, len(devices))
	for i, d := range devices {
		// Reports that were made anonymous give every GPU the same UUID.
		repeated := slices.ContainsFunc(devices[:i], func(e Device) bool { return e.UUID == d.UUID })
		if d.UUID == "" || repeated {
			continue
		}
		listed[i] = cmp.Or(take(func(k *record) bool { return k.device.UUID == d.UUID }), &record{})
		listed[i].device = d
		if listed[i].status == StatusUp { // It is back, so it would be missed again.
			r.forgotten = slices.DeleteFunc(r.forgotten, func(address string) bool { return address == d.PCIBusID })
		}
	}
	for i, d := range devices {
		if listed[i] != nil {
			// A new UUID in an old place retires the old GPU, or names one that had no name.
			if old := takeAt(d.PCIBusID); old != nil && !old.device.HasUUID() && listed[i].xids == nil {
				listed[i].xids = old.xids
			}
			continue
		}
		known := takeAt(d.PCIBusID)
		if known == nil && d.PCIBusID == "" {
			known = take(func(k *record) bool { return k.device.Index == d.Index })
		}
		if known == nil || !known.device.HasUUID() {
			known = cmp.Or(known, &record{})
			known.device = nameless(d, known.device.PCIBusID)
		}
		known.device.Index = d.Index
		listed[i] = known
	}
	for _, address := range unlisted {
		missing = append(missing, cmp.Or(takeAt(address), &record{device: nameless(Device{}, address)}))
	}
	for _, k := range free {
		if k.device.HasUUID() && !slices.Contains(withheld, k.device.PCIBusID) {
			missing = append(missing, k)
		}
	}

	r.records = slices.Concat(listed, missing)
	r.adoptEarly()
	return listed, missing
}

// locate compares the driver's list with the bus. It returns the addresses
// that the driver does not list, and fills in those of devices that could not
// tell their own, where that is beyond doubt: both lists are in bus order.
func locate(devices []Device, expected []string) (unlisted []string) {
	var lost []*Device
	unlisted = slices.Clone(expected)
	for i := range devices {
		if d := &devices[i]; d.PCIBusID == "" {
			lost = append(lost, d)
		} else {
			unlisted = slices.DeleteFunc(unlisted, func(address string) bool { return address == d.PCIBusID })
		}
	}
	if len(lost) == 0 {
		return unlisted
	}
	if len(lost) == len(unlisted) {
		for i, d := range lost {
			d.PCIBusID = unlisted[i]
		}
	}
	return nil
}

// nameless gives a device with no UUID of its own one to stand in.
func nameless(d Device, knownAddress string) Device {
	d.PCIBusID = cmp.Or(d.PCIBusID, knownAddress)
	d.UUID = "pci:" + d.PCIBusID
	if d.PCIBusID == "" {
		d.UUID = "index:" + d.Index.String()
	}
	return d
}

// count enters an Xid in its GPU's record.
func (r *roster) count(e Event) {
	if e.Kind != EventXid || e.Repeat || e.Place.EarlierBoot {
		return
	}
	id := cmp.Or(e.PCIBusID, e.UUID)
	for _, k := range r.records {
		if id == k.device.PCIBusID || e.UUID == k.device.UUID {
			k.xids = countXid(k.xids, e)
			return
		}
	}
	if r.early == nil {
		r.early = map[string][]XidCount{}
	}
	if r.early[id] != nil || len(r.early) < maxEarly {
		r.early[id] = countXid(r.early[id], e)
	}
}

func (r *roster) adoptEarly() {
	for _, k := range r.records {
		for _, id := range [...]string{k.device.UUID, k.device.PCIBusID} {
			for _, c := range r.early[id] {
				k.xids = addXids(k.xids, c)
			}
			delete(r.early, id)
		}
	}
}

func sortGPUs(gpus []GPU) {
	slices.SortStableFunc(gpus, func(a, b GPU) int { return cmp.Compare(a.Index.Or(math.MaxInt), b.Index.Or(math.MaxInt)) })
}
