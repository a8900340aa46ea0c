package kernlog

import (
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// A busDrop is the last report that a GPU fell off the bus. The driver writes several lines about one drop.
type busDrop struct {
	stamp Stamp
	// hasXid is true once one of those lines was an Xid 79.
	hasXid bool
}

// readBusDrop reads a line with no Xid that says that a GPU fell off the bus, and emits an Xid 79 for it.
// It reports whether the message is such a line.
func (p *Parser) readBusDrop(m message) bool {
	text := squash(m.text)
	if !strings.Contains(text, "fallenoffthebus") {
		return false
	}
	atProbe := strings.Contains(text, "systemhasfallen") || strings.HasPrefix(text, "nvrm:fallen")
	if atProbe && findRow(m.text, false, "") == nil {
		// This is only the start of the probe's message, which goes on in the next line.
		return false
	}
	address := addressIn(m.text)
	if address == "" && atProbe {
		return p.readRow(m, false)
	}
	if address == "" {
		p.countUnderstood(true)
		p.emitRow(RowNamed("gpu_lost"), "", m)
		return true
	}
	if _, sameDrop := p.noteBusDrop(address, busDrop{stamp: m.stamp}); !sameDrop {
		const detail = "GPU has fallen off the bus."
		p.emit(gpu.Event{Kind: gpu.EventXid, Code: xidFallen, PCIBusID: address, Detail: detail}, m)
	}
	// The probe's message needs its row too. A load of the driver follows every probe, and ends the Xid's finding.
	if !p.readRow(m, false) {
		p.countUnderstood(true)
	}
	return true
}

// noteBusDrop remembers a report. It returns the GPU's previous report, and whether both are about the same drop.
func (p *Parser) noteBusDrop(address string, drop busDrop) (previous busDrop, sameDrop bool) {
	previous, known := p.boot.busDrops[address]
	sameDrop = known && previous.stamp.within(sameIncident, drop.stamp)
	if sameDrop && previous.hasXid {
		drop.hasXid = true
	}
	remember(&p.boot.busDrops, address, drop)
	return previous, sameDrop
}
