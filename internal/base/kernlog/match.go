package kernlog

import (
	"regexp"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// sameIncident is how far apart two lines about one incident can be.
const sameIncident = time.Minute

// A context is what the last line of its kind said about the lines after it. See [Row.Context].
type context struct {
	name  string
	stamp Stamp
}

// A cause is the last fault that a vague line may be the result of.
type cause struct {
	row     *Row
	address string
	stamp   Stamp
}

// readRow looks a message up in the table, and reports whether it is there.
func (p *Parser) readRow(m message, fromService bool) bool {
	current := &p.boot.kernel
	if fromService {
		current = &p.boot.service
	}
	if !current.stamp.within(sameIncident, m.stamp) {
		*current = context{}
	}
	row := findRow(m.text, fromService, current.name)
	if row == nil {
		return false
	}
	if row.Context != "" {
		*current = context{row.Context, m.stamp}
	}
	if row.Context == afterFatal && !row.IsFault() {
		p.tally.FatalPCIe = strings.Clone(m.text)
	}
	p.understand(row.IsFault() || row.ShowsWorking)
	switch {
	case row.IsFault():
		p.readFault(row, m)
	case row.Resolves != nil:
		p.boot.cause = cause{}
		p.emitRow(row, "", m)
	}
	return true
}

// readFault emits a fault. In place of a vague one it emits the cause, if that adds the address of the GPU.
func (p *Parser) readFault(row *Row, m message) {
	at := ""
	if row.About == AboutGPU {
		at = addressIn(m.text)
	}
	last := &p.boot.cause
	sameGPU := at == "" || last.address == "" || at == last.address
	explained := row.Vague && last.row != nil && sameGPU && last.stamp.within(sameIncident, m.stamp) && explains(last.row, row)
	switch {
	case !explained:
		// No other fault may hide why a GPU failed to start just before.
		hidesCause := !row.StopsStart && last.row != nil && last.row.StopsStart && last.stamp.within(sameIncident, m.stamp)
		if !hidesCause {
			*last = cause{row, at, m.stamp}
		}
		p.emitRow(row, at, m)
	case at != "" && last.address == "":
		last.address = at
		p.emitRow(last.row, at, m)
	}
}

// explains reports whether one fault can be the cause of a vague one.
func explains(first, vague *Row) bool {
	switch {
	case vague.StopsStart:
		return first.StopsStart
	case vague.About == AboutNode:
		return first.StopsStart || first.About == AboutNode && first.State != degraded
	}
	return false // Whether an Xid explains it is for package health to say, which also hears of those from NVML.
}

func (p *Parser) emitRow(row *Row, at string, m message) {
	e := gpu.Event{Kind: gpu.EventMessage, Reason: row.Name, PCIBusID: at, Detail: m.text}
	if row.StopsStart && at != "" {
		e.Kind = gpu.EventInitFailed
	}
	p.emit(e, m)
}

var anyAddress = regexp.MustCompile(`\b[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?\b`)

// addressIn returns the first PCI address in a message, or "".
func addressIn(text string) string {
	at, _ := gpu.ParsePCIBusID(anyAddress.FindString(text))
	return at
}
