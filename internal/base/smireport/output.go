package smireport

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// An Output is the parsed form of the lines that a [Selector] has picked. The zero Output is empty.
type Output struct {
	parts []*part
	// drivers has the versions of the driver that the lines name, in their order.
	drivers     []gpu.Driver
	driverError *gpu.DriverError
	// attached is how many GPUs nvidia-smi counted.
	attached gpu.Optional[int]
	// omitted is true if someone has marked a place where lines were left out.
	omitted bool
	// err says why some of the lines could not be read. The parts hold what could.
	err error
}

// IsEmpty reports whether the lines said nothing about GPUs or the driver, and had no flaw either.
func (o *Output) IsEmpty() bool {
	return len(o.parts) == 0 && o.driverError == nil && o.attached != gpu.Some(0) && o.err == nil
}

// Finish parses the lines that were picked, and empties the Selector.
func (s *Selector) Finish() Output {
	s.enter(inNothing)
	out := Output{omitted: s.omitted}
	queryErr := out.readQueries(s)

	text := clean(s.text.String())
	for _, entry := range unreachable(text) {
		entry.tree = &node{}
		out.addPart(&part{Entry: entry, form: formComplaint})
	}
	tableDriver, tableErr := readTable(clean(s.table.String()), out.addPart)
	out.addDriver(tableDriver)
	for _, p := range s.parts {
		out.addPart(p)
	}
	for _, address := range corruptInfoROMs(text) {
		out.addPart(infoROMWarning(address))
	}
	if len(out.parts) == 0 {
		out.readWhyNoGPUs(text)
	}

	out.err = cmp.Or(queryErr, tableErr)
	if s.overflowed {
		const format = "its output of nvidia-smi is over the limit of %d MiB, and the rest was not read"
		out.err = fmt.Errorf(format, maxPasteBytes>>20)
	}
	*s = Selector{}
	return out
}

func (o *Output) addPart(p *part) {
	o.parts = append(o.parts, p)
	o.addDriver(gpu.Driver{Version: p.tree.text("driver_version")})
	o.readAttached(p.tree)
}

func (o *Output) addDriver(driver gpu.Driver) {
	if driver.Version != "" || driver.CUDAVersion != "" {
		o.drivers = append(o.drivers, driver)
	}
}

func (o *Output) readAttached(n *node) { o.attached = cmp.Or(n.integer("attached_gpus"), o.attached) }

func (o *Output) readWhyNoGPUs(text string) {
	why := whyNoGPUs(text, false)
	if driverError, ok := errors.AsType[*gpu.DriverError](why); ok {
		o.driverError = driverError
	} else if errors.Is(why, ErrNoDevices) {
		o.attached = gpu.Some(0)
	}
}

func infoROMWarning(address string) *part {
	warning := &part{form: formWarning, quotes: []string{"WARNING: infoROM is corrupted at gpu " + address}}
	warning.tree = &node{}
	warning.Device.PCIBusID = address
	warning.Readings.InfoROMCorrupt = gpu.Some(true)
	return warning
}

// readQueries adds the parts in the output of -q, as text and as XML.
// A text report that is cut short with no mark gives its parts and an error.
func (o *Output) readQueries(s *Selector) error {
	// A gap at the very end would hide that the text ends in a heading.
	text := cleanAroundGaps(strings.TrimSuffix(s.text.String(), gap+"\n"))
	roots, nameless := readText(text)
	var err error
	if !s.omitted {
		err = checkText(text, roots)
	}
	if s.xml.Len() > 0 {
		xmlRoots, xmlErr := parseXML(clean(s.xml.String()))
		roots = append(roots, xmlRoots...)
		err = cmp.Or(xmlErr, err)
	}
	for _, root := range roots {
		o.addDriver(driverOf(root))
		o.readAttached(root)
		for _, g := range root.all("gpu") {
			trees := splitAtRepeats(g)
			named := newPart(formQuery, trees[0])
			if named.saysAnything() || named.Device.Model != "" {
				o.addPart(named)
			}
			nameless = append(nameless, trees[1:]...)
		}
	}
	o.addFragments(nameless)
	return err
}

// addFragments adds the sections that stand under no GPU's heading.
func (o *Output) addFragments(nameless []*node) {
	added := 0
	for _, g := range nameless {
		for _, tree := range splitAtRepeats(g) {
			fragment := newPart(formFragment, tree)
			if !fragment.saysAnything() {
				continue
			}
			o.addPart(fragment)
			added++
			// One fragment past the limit is enough for Paste.Add to report it.
			if added > maxPastedGPUs {
				return
			}
		}
	}
}

// cleanAroundGaps is like clean, but keeps the gaps, which clean would remove.
func cleanAroundGaps(text string) string {
	pieces := strings.Split(text, gap+"\n")
	for i := range pieces {
		pieces[i] = clean(pieces[i])
	}
	return strings.Join(pieces, gap+"\n")
}
