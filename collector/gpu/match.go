package gpu

import (
	"cmp"
	"slices"

	"github.com/gputl/gputl/internal/base/identity"
)

// A driverList is what one round knows of the GPUs that the driver lists.
type driverList struct {
	// devices has no UUID for those that have not given one.
	devices []Device
	// complete is false while one of the devices may yet give its UUID.
	complete bool
	// expected and withheld are as in Inventory.
	expected []string
	withheld []string
}

// hasOwnUUID reports whether a device has a UUID that no device before it has.
// Reports that were made anonymous give every GPU the same one.
func (l *driverList) hasOwnUUID(i int) bool {
	uuid := l.devices[i].UUID
	return uuid != "" && !slices.ContainsFunc(l.devices[:i], func(earlier Device) bool { return earlier.UUID == uuid })
}

func (l *driverList) hasAddress(address string) bool {
	isThere := func(device Device) bool { return device.PCIBusID == address }
	return address != "" && slices.ContainsFunc(l.devices, isThere)
}

// compare asks package identity what has become of the known GPUs.
func (k *knownGPUs) compare(list driverList) identity.Result {
	known := make([]identity.Known, 0, identity.UsualMaxGPUs)
	for _, r := range k.records {
		if r.device.HasUUID() {
			known = append(known, identity.Known{GPU: r.device.identity(), Provisional: r.provisional})
		}
	}
	identified := make([]identity.GPU, 0, identity.UsualMaxGPUs)
	for i := range list.devices {
		if list.hasOwnUUID(i) {
			identified = append(identified, list.devices[i].identity())
		}
	}
	return identity.Compare(known, identity.Listing{
		Identified: identified,
		Complete:   list.complete,
		Withheld:   list.withheld,
	})
}

func (d *Device) identity() identity.GPU { return identity.GPU{UUID: d.UUID, Address: d.PCIBusID} }

// match returns the record of each device that the driver lists, and those of the GPUs that it should list but does
// not. It forgets all others.
func (k *knownGPUs) match(list driverList) (listed, missing []*record) {
	unlistedAddresses := locate(list.devices, list.expected)
	changes := k.compare(list)
	unmatched := unmatchedRecords(slices.DeleteFunc(k.records, func(r *record) bool {
		return changes.Find(r.device.UUID).Kind == identity.Replaced
	}))

	// The devices with a UUID choose first, so that one without cannot take their record.
	listed = make([]*record, len(list.devices))
	for i, device := range list.devices {
		if !list.hasOwnUUID(i) {
			continue
		}
		r := unmatched.takeIdentified(device)
		r.provisional = !changes.Settled() && changes.Find(device.UUID).Kind == identity.New
		if r.status == StatusUp {
			// The GPU is back, so it must be missed if it goes again.
			k.unforget(device.PCIBusID)
		}
		listed[i] = r
	}
	for i, device := range list.devices {
		if listed[i] == nil {
			listed[i] = unmatched.takeUnidentified(device, list)
		}
	}

	for _, address := range unlistedAddresses {
		r := unmatched.takeAt(address)
		if r == nil {
			r = &record{device: withStandInUUID(Device{}, address)}
		}
		missing = append(missing, r)
	}
	// A foreign GPU shows as missing too, until it is forgotten. The Sampler stores nothing, so it knows too few of the
	// machine's GPUs to tell a cloned image.
	for _, r := range unmatched {
		if r.device.HasUUID() && changes.Find(r.device.UUID).Kind != identity.Withheld {
			missing = append(missing, r)
		}
	}

	k.records = slices.Concat(listed, missing)
	k.adoptEarlyXids()
	return listed, missing
}

// unmatchedRecords holds the records that no device has taken yet.
type unmatchedRecords []*record

// take removes and returns the first record that fits, or nil.
func (u *unmatchedRecords) take(fits func(*record) bool) *record {
	i := slices.IndexFunc(*u, fits)
	if i < 0 {
		return nil
	}
	found := (*u)[i]
	*u = slices.Delete(*u, i, i+1)
	return found
}

func (u *unmatchedRecords) takeAt(address string) *record {
	return u.take(func(r *record) bool { return address != "" && r.device.PCIBusID == address })
}

// takeIdentified returns the record of a device that has given its UUID.
func (u *unmatchedRecords) takeIdentified(device Device) *record {
	own := u.take(func(r *record) bool { return r.device.UUID == device.UUID })
	if own == nil {
		own = &record{}
	}
	own.device = device

	// It may have had a record under a stand-in UUID until now.
	standIn := u.take(func(r *record) bool {
		return !r.device.HasUUID() && device.PCIBusID != "" && r.device.PCIBusID == device.PCIBusID
	})
	if standIn != nil && own.xids == nil {
		own.xids = standIn.xids
	}
	return own
}

// takeUnidentified returns the record of a device that has given no UUID. The device is assumed to be the GPU that was
// last at its address or, if it has no address, at its index.
func (u *unmatchedRecords) takeUnidentified(device Device, list driverList) *record {
	assumed := u.takeAt(device.PCIBusID)
	if device.PCIBusID == "" {
		// A GPU whose address another has now is not assumed: the other's events would seem to be its own.
		assumed = u.take(func(r *record) bool {
			return r.device.Index == device.Index && !list.hasAddress(r.device.PCIBusID)
		})
	}
	if assumed == nil {
		assumed = &record{}
	}
	if !assumed.device.HasUUID() {
		assumed.device = withStandInUUID(device, assumed.device.PCIBusID)
	}
	assumed.device.Index = device.Index
	return assumed
}

// locate compares the driver's list with the bus, and returns the addresses that the driver does not list.
// It fills in the addresses of devices that could not tell their own, where that is beyond doubt: both lists are in the
// order of the bus.
func locate(devices []Device, expected []string) []string {
	var withoutAddress []*Device
	unlisted := slices.Clone(expected)
	for i := range devices {
		device := &devices[i]
		if device.PCIBusID == "" {
			withoutAddress = append(withoutAddress, device)
		} else {
			unlisted = slices.DeleteFunc(unlisted, func(address string) bool { return address == device.PCIBusID })
		}
	}
	if len(withoutAddress) == 0 {
		return unlisted
	}
	if len(withoutAddress) == len(unlisted) {
		for i, device := range withoutAddress {
			device.PCIBusID = unlisted[i]
		}
	}
	return nil
}

// withStandInUUID gives a device that has no UUID of its own one that is made from its address or its index.
func withStandInUUID(device Device, knownAddress string) Device {
	device.PCIBusID = cmp.Or(device.PCIBusID, knownAddress)
	if device.PCIBusID != "" {
		device.UUID = "pci:" + device.PCIBusID
	} else {
		device.UUID = "index:" + device.Index.String()
	}
	return device
}
