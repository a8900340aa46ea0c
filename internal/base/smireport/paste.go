package smireport

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// A Paste is all that nvidia-smi said about one machine, in any of its forms, whole or in part.
// The zero Paste is empty.
type Paste struct {
	Driver gpu.Driver
	// DriverError is set if nvidia-smi could not use the driver.
	DriverError *gpu.DriverError
	// Attached is how many GPUs nvidia-smi counted, where it says so.
	Attached gpu.Optional[int]
	// Omitted is true if someone has marked a place where lines were left out.
	Omitted bool
	// OtherVersion is a driver version that differs from Driver's.
	OtherVersion string

	gpus []*pastedGPU
}

// A pastedGPU holds, for each form, the one part that counts.
type pastedGPU struct {
	device gpu.Device
	parts  [formCount]*part
}

// maxPastedGPUs bounds the time that matching parts to GPUs takes.
const maxPastedGPUs = 1024

// Add enters an Output. It keeps all that could be read even if it returns an error.
func (p *Paste) Add(output Output) error {
	p.Omitted = p.Omitted || output.omitted
	p.Attached = cmp.Or(output.attached, p.Attached)
	p.DriverError = cmp.Or(output.driverError, p.DriverError)
	for _, driver := range output.drivers {
		p.noteDriver(driver)
	}
	firstErr := output.err
	for _, next := range output.parts {
		err := p.addPart(next)
		firstErr = cmp.Or(firstErr, err)
	}
	return firstErr
}

func (p *Paste) noteDriver(d gpu.Driver) {
	if d.Version != "" && p.Driver.Version != "" && d.Version != p.Driver.Version {
		p.OtherVersion = d.Version
	}
	p.Driver.Version = cmp.Or(p.Driver.Version, d.Version)
	p.Driver.CUDAVersion = cmp.Or(p.Driver.CUDAVersion, d.CUDAVersion)
}

func isNamed(d gpu.Device) bool { return d.Index.Present() || d.UUID != "" || d.PCIBusID != "" }

// sameGPU compares two GPUs by the best name that both have.
func sameGPU(a, b gpu.Device) bool {
	switch {
	case a.PCIBusID != "" && b.PCIBusID != "":
		return a.PCIBusID == b.PCIBusID
	case a.UUID != "" && b.UUID != "":
		return a.UUID == b.UUID
	}
	return a.Index.Present() && a.Index == b.Index
}

func (p *Paste) addPart(next *part) error {
	i := slices.IndexFunc(p.gpus, func(g *pastedGPU) bool { return sameGPU(g.device, next.Device) })
	if i < 0 && len(p.gpus) == maxPastedGPUs {
		return fmt.Errorf("it shows over %d GPUs, and the rest was not read", maxPastedGPUs)
	}
	if i < 0 {
		i = len(p.gpus)
		p.gpus = append(p.gpus, &pastedGPU{})
	}
	return p.gpus[i].add(next)
}

// add keeps the later of two full reports, and the worse of two parts in any other form.
func (g *pastedGPU) add(next *part) error {
	d := &g.device
	if uuidsDiffer(*d, next.Device) {
		return severalMachines(d.PCIBusID, "put each machine's name in front of its lines")
	}
	d.UUID = cmp.Or(d.UUID, next.Device.UUID)
	d.PCIBusID = cmp.Or(d.PCIBusID, next.Device.PCIBusID)
	d.Index = cmp.Or(d.Index, next.Device.Index)

	old := g.parts[next.form]
	switch {
	case old == nil, next.isWhole():
		g.parts[next.form] = next
	case next.form == formQuery:
		// The sections that "nvidia-smi -q -d" prints add to a report.
		g.parts[next.form] = newPart(formQuery, overlay(old.tree, next.tree))
	case next.severity() >= old.severity():
		g.parts[next.form] = next
	}
	return nil
}

// A PastedGPU is one GPU of a Paste. Its Index is absent if nothing tells it.
type PastedGPU struct {
	Entry
	// Whole is true if there is a full report of it.
	Whole bool
	// Outline is its fields as a text report has them, and Quotes are its lines in the other forms.
	Outline string
	Quotes  []string
}

// GPUs returns the GPUs with all that was said about each, in the order of their indexes.
func (p *Paste) GPUs() []PastedGPU {
	var gpus []PastedGPU
	for _, g := range p.withFragmentsPlaced() {
		gpus = append(gpus, g.merge())
	}
	assignIndexes(gpus)
	slices.SortStableFunc(gpus, func(a, b PastedGPU) int {
		return cmp.Compare(a.Device.Index.Or(math.MaxInt), b.Device.Index.Or(math.MaxInt))
	})
	return gpus
}

// assignIndexes sorts GPUs by address, which is the order in which the driver numbers them.
// It gives the lowest free index to each GPU that has an address or a UUID, but no index.
func assignIndexes(gpus []PastedGPU) {
	slices.SortStableFunc(gpus, func(a, b PastedGPU) int { return compareAddresses(a.Device, b.Device) })
	taken := map[gpu.Optional[int]]bool{}
	for i := range gpus {
		taken[gpus[i].Device.Index] = true
	}
	next := 0
	for i := range gpus {
		d := &gpus[i].Device
		if d.Index.Present() || !isNamed(*d) {
			continue
		}
		for taken[gpu.Some(next)] {
			next++
		}
		d.Index = gpu.Some(next)
		next++
	}
}

// withFragmentsPlaced gives a part that names no GPU to the machine's GPU, if there is only one of each.
func (p *Paste) withFragmentsPlaced() []*pastedGPU {
	if len(p.gpus) != 2 || isNamed(p.gpus[0].device) == isNamed(p.gpus[1].device) {
		return p.gpus
	}
	named, nameless := *p.gpus[0], *p.gpus[1]
	if !isNamed(named.device) {
		named, nameless = nameless, named
	}
	for _, part := range nameless.parts {
		if part != nil {
			_ = named.add(part) // The part has no UUID, so it cannot conflict.
		}
	}
	return []*pastedGPU{&named}
}

// merge joins the forms into one GPU.
func (g *pastedGPU) merge() PastedGPU {
	var tree *node
	for _, p := range g.parts {
		if p != nil {
			tree = overlay(tree, p.tree)
		}
	}
	var outline strings.Builder
	tree.outline(&outline, 0)

	merged := PastedGPU{Entry: entryOf(tree), Outline: outline.String()}
	merged.Err = nil // Each part has decided this by the rule of its own form.
	merged.Device.UUID = g.device.UUID
	merged.Device.PCIBusID = g.device.PCIBusID
	merged.Device.Index = g.device.Index
	for _, p := range g.parts {
		if p == nil {
			continue
		}
		merged.Whole = merged.Whole || p.isWhole()
		merged.Quotes = append(merged.Quotes, p.quotes...)
		merged.Readings.NVLink.Links = append(merged.Readings.NVLink.Links, p.Readings.NVLink.Links...)
		merged.keepFaultsOf(p)
	}
	return merged
}

// keepFaultsOf makes sure that a fault that one form shows is not hidden by the fields of another.
func (g *PastedGPU) keepFaultsOf(p *part) {
	g.Err = cmp.Or(p.Err, g.Err)
	r := &g.Readings
	r.FailedCalls += p.Readings.FailedCalls
	if p.Readings.InfoROMCorrupt.Or(false) {
		r.InfoROMCorrupt = gpu.Some(true)
	}
	if asksForRecovery(p.Readings.RecoveryAction) {
		r.RecoveryAction = p.Readings.RecoveryAction
	}
	if uncorrected := p.Readings.ECC.Total.Uncorrected; uncorrected.Or(0) > r.ECC.Total.Uncorrected.Or(0) {
		r.ECC.Total.Uncorrected = uncorrected
	}
}
