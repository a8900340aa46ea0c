package smireport

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// A Paste is all that nvidia-smi said about one machine, in any of its forms, whole or in part. The zero Paste is empty.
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

// A pastedGPU holds the part that counts of each form.
type pastedGPU struct {
	device gpu.Device
	parts  [formCount]*part
}

// maxPastedGPUs bounds the time that matching parts to GPUs takes.
const maxPastedGPUs = 1024

// Add enters what a Selector has picked. It reports whether that said anything, which it may even with an error.
func (p *Paste) Add(s *Selector) (found bool, err error) {
	s.enter(inNothing)
	p.Omitted = p.Omitted || s.omitted
	var partErr error
	add := func(next *part) {
		found, partErr = true, cmp.Or(partErr, p.addPart(next))
		p.noteDriver(gpu.Driver{Version: next.tree.text("driver_version")})
		p.Attached = cmp.Or(next.tree.integer("attached_gpus"), p.Attached)
	}
	queryErr := p.readQueries(s, add)
	text := clean(s.text.String())
	for _, e := range unreachable(text) {
		e.tree = &node{}
		add(&part{Entry: e, form: formComplaint})
	}
	driver, tableErr := readTable(clean(s.table.String()), add)
	p.noteDriver(driver)
	for _, next := range s.parts {
		add(next)
	}
	for _, address := range corruptInfoROMs(text) {
		warning := &part{Entry: Entry{tree: &node{}}, form: formWarning, quotes: []string{"WARNING: infoROM is corrupted at gpu " + address}}
		warning.Device.PCIBusID, warning.Readings.InfoROMCorrupt = address, gpu.Some(true)
		add(warning)
	}

	err = cmp.Or(queryErr, tableErr, partErr)
	if s.overflowed {
		err = fmt.Errorf("its output of nvidia-smi is over the limit of %d MiB, and the rest was not read", maxPasteBytes>>20)
	}
	if found {
		return true, err
	}
	switch why := whyNoGPUs(text, false); {
	case errors.As(why, &p.DriverError):
		return true, err
	case errors.Is(why, ErrNoDevices), p.Attached == gpu.Some(0):
		p.Attached = gpu.Some(0)
		return true, err
	}
	return false, err
}

// readQueries gives add the parts in the output of -q. One that is cut short with no mark gives its parts and an error.
func (p *Paste) readQueries(s *Selector, add func(*part)) (err error) {
	// A gap at the very end would hide that the text ends in a heading.
	text := cleanLines(strings.TrimSuffix(s.text.String(), gap+"\n"))
	roots, loose := readText(text)
	if !s.omitted {
		err = checkText(text, roots)
	}
	if s.xml.Len() > 0 {
		xmlRoots, xmlErr := parseXML(clean(s.xml.String()))
		roots, err = append(roots, xmlRoots...), cmp.Or(xmlErr, err)
	}
	for _, root := range roots {
		p.noteDriver(driverOf(root))
		p.Attached = cmp.Or(root.integer("attached_gpus"), p.Attached)
		for _, g := range root.all("gpu") {
			trees := splitAtRepeats(g)
			if first := newPart(formQuery, trees[0]); first.saysAnything() || first.Device.Model != "" {
				add(first)
			}
			loose = append(loose, trees[1:]...)
		}
	}
	fragments := 0
	for _, g := range loose {
		for _, tree := range splitAtRepeats(g) {
			if fragment := newPart(formFragment, tree); fragment.saysAnything() {
				add(fragment)
				fragments++
			}
			if fragments > maxPastedGPUs { // The last has given an error.
				return err
			}
		}
	}
	return err
}

// cleanLines is clean for text that has gaps.
func cleanLines(text string) string {
	pieces := strings.Split(text, gap+"\n")
	for i := range pieces {
		pieces[i] = clean(pieces[i])
	}
	return strings.Join(pieces, gap+"\n")
}

func (p *Paste) noteDriver(d gpu.Driver) {
	if d.Version != "" && p.Driver.Version != "" && d.Version != p.Driver.Version {
		p.OtherVersion = d.Version
	}
	p.Driver.Version, p.Driver.CUDAVersion = cmp.Or(p.Driver.Version, d.Version), cmp.Or(p.Driver.CUDAVersion, d.CUDAVersion)
}

func isNamed(d gpu.Device) bool { return d.Index.Present() || d.UUID != "" || d.PCIBusID != "" }

// sameGPU goes by the best name that both have.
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
		i, p.gpus = len(p.gpus), append(p.gpus, &pastedGPU{})
	}
	return p.gpus[i].add(next)
}

func (g *pastedGPU) add(next *part) error {
	d := &g.device
	if d.UUID != "" && next.Device.UUID != "" && d.UUID != next.Device.UUID {
		return fmt.Errorf("two GPUs at %s, so these are the reports of more than one machine; put each machine's name in front of its lines", d.PCIBusID)
	}
	d.UUID, d.PCIBusID = cmp.Or(d.UUID, next.Device.UUID), cmp.Or(d.PCIBusID, next.Device.PCIBusID)
	d.Index = cmp.Or(d.Index, next.Device.Index)

	switch old := g.parts[next.form]; {
	case old == nil, next.isWhole():
	case next.form == formQuery: // Some sections, from -d, add to a report.
		next = newPart(formQuery, overlay(old.tree, next.tree))
	case next.gravity() < old.gravity():
		return nil
	}
	g.parts[next.form] = next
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
	slices.SortStableFunc(gpus, func(a, b PastedGPU) int { return compareAddresses(a.Device.PCIBusID, b.Device.PCIBusID) })
	// The driver numbers GPUs in bus order.
	next := 0
	for i := range gpus {
		d := &gpus[i].Device
		for slices.ContainsFunc(gpus, func(g PastedGPU) bool { return g.Device.Index == gpu.Some(next) }) {
			next++
		}
		if isNamed(*d) && !d.Index.Present() {
			d.Index = gpu.Some(next)
		}
	}
	slices.SortStableFunc(gpus, func(a, b PastedGPU) int {
		return cmp.Compare(a.Device.Index.Or(maxPastedGPUs*2), b.Device.Index.Or(maxPastedGPUs*2))
	})
	return gpus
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
			_ = named.add(part) // With no UUID, it conflicts with none.
		}
	}
	return []*pastedGPU{&named}
}

// merge joins the forms. A failure that any of them shows stays.
func (g *pastedGPU) merge() (out PastedGPU) {
	var tree *node
	for _, p := range g.parts {
		if p != nil {
			tree = overlay(tree, p.tree)
		}
	}
	out.Entry = entryOf(tree)
	out.Err = nil
	out.Device.UUID, out.Device.PCIBusID, out.Device.Index = g.device.UUID, g.device.PCIBusID, g.device.Index
	r := &out.Readings
	for _, p := range g.parts {
		if p == nil {
			continue
		}
		out.Err, out.Whole = cmp.Or(p.Err, out.Err), out.Whole || p.isWhole()
		out.Quotes = append(out.Quotes, p.quotes...)
		r.FailedCalls += p.Readings.FailedCalls
		r.NVLink.Links = append(r.NVLink.Links, p.Readings.NVLink.Links...)
		if p.Readings.InfoROMCorrupt.Or(false) {
			r.InfoROMCorrupt = gpu.Some(true)
		}
		if asked := p.Readings.RecoveryAction; asked != "" && asked != gpu.RecoveryNone {
			r.RecoveryAction = asked
		}
		if uncorrected := p.Readings.ECC.Total.Uncorrected; uncorrected.Or(0) > r.ECC.Total.Uncorrected.Or(0) {
			r.ECC.Total.Uncorrected = uncorrected
		}
	}
	var outline strings.Builder
	tree.outline(&outline, 0)
	out.Outline = outline.String()
	return out
}
