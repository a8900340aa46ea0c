package kernlog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

const (
	xidCleanUp  = 45
	xidFallen   = 79
	xidRecovery = 154
	// The Xids of NVLink 5 have a sub-code at the end of their text.
	firstLinkXid, lastLinkXid = 144, 150
)

// xidsOfGSP are followed by dumps of the firmware's state.
var xidsOfGSP = []int{119, 120, 175}

// NamedByCleanUp is the Reason of an Xid whose own line is missing, and which an Xid 45 names as its cause.
const NamedByCleanUp = "named_by_xid_45"

const address = `((?:PCI:)?[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?)`

// These stop before the free text, which is most of a line and costs most to match.
var (
	xidLine  = regexp.MustCompile(`^NVRM:\s*Xid\s*\(` + address + `(?:\s*GPU-I:(\d{1,3}))?(?:\s*GPU-CI:\d+)?\):\s*(\d{1,6})(?:,|$)`)
	sxidLine = regexp.MustCompile(`^(?:nvidia-nvswitch\d+:\s*)?SXid\s*\(` + address + `\):\s*(\d{1,6})(?:,|$)`)
)

// These are looked for in squashed text. Each is longer than a name that a process can give itself.
var (
	previousXid    = regexp.MustCompile(`causedbypreviousxid(\d{1,3})`)
	recoveryChange = regexp.MustCompile(`changedfrom.*to0x[0-9a-f]`)
	linkSubcode    = regexp.MustCompile(`link-?\d+\(0x[0-9a-f]{8} ?0x[0-9a-f]{8}`)
)

func isXid(text string) bool {
	rest, isDriver := strings.CutPrefix(text, "NVRM:")
	rest, isXid := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "Xid")
	rest = strings.TrimLeft(rest, " \t")
	return isDriver && isXid && (rest == "" || rest[0] == '(')
}

type xidKey struct {
	address string
	code    int
}

func (p *Parser) readXid(m message) outcome {
	match := xidLine.FindStringSubmatch(m.text)
	if match == nil {
		return garbled
	}
	e := eventAt(gpu.EventXid, match[1], match[3])
	if e.PCIBusID == "" {
		return garbled
	}
	if instance, err := strconv.Atoi(match[2]); err == nil {
		e.GPUInstance = gpu.Some(instance)
	}
	e.PID, e.Process, e.Detail = cutProcess(strings.TrimSpace(m.text[len(match[0]):]))

	// A wrapped line is read again with each part. An event is repeated only once the part with its meaning has come.
	isRereading := m.outcome == needsDetail && xidLine.FindStringSubmatch(p.last.text)[3] == match[3]
	complete := hasMeaning(e)
	e.Repeat = isRereading
	if e.Code == xidFallen && !isRereading {
		last, recent := p.noteFall(e.PCIBusID, fall{m.stamp, true})
		e.Repeat = recent && !last.hasXid
	}
	if !isRereading {
		p.understand(true)
	}
	if !isRereading || complete && e.Code != xidCleanUp {
		remember(&p.boot.xids, xidKey{e.PCIBusID, e.Code}, m.stamp)
		p.emit(e, m)
	}
	if slices.Contains(xidsOfGSP, e.Code) {
		p.boot.kernel = context{afterGSPXid, m.stamp}
	}
	if e.Code == xidCleanUp {
		p.emitCause(e, m)
	}
	if complete && strings.HasSuffix(match[0], ",") && (e.Code != xidCleanUp || !isDigit(m.text[len(m.text)-1])) {
		return settled
	}
	return needsDetail
}

// hasMeaning reports whether an Xid has the text on which its meaning depends.
func hasMeaning(e gpu.Event) bool {
	switch {
	case e.Code == xidCleanUp:
		return previousXid.MatchString(squash(e.Detail))
	case e.Code == xidRecovery:
		return recoveryChange.MatchString(squash(e.Detail))
	case e.Code >= firstLinkXid && e.Code <= lastLinkXid:
		return linkSubcode.MatchString(squash(e.Detail))
	}
	return true
}

// causeWindow is how long the clean-up after an Xid may take.
const causeWindow = 10 * time.Minute

// emitCause emits the Xid that an Xid 45 names, unless that had a line of its own. A storm of clean-ups often
// pushes its cause out of the kernel's buffer.
func (p *Parser) emitCause(cleanUp gpu.Event, m message) {
	match := previousXid.FindStringSubmatch(squash(cleanUp.Detail))
	if match == nil {
		return
	}
	cause := cleanUp
	cause.Code, _ = strconv.Atoi(match[1])
	cause.Reason, cause.Detail, cause.Repeat = NamedByCleanUp, "", false
	key := xidKey{cause.PCIBusID, cause.Code}
	last, seen := p.boot.xids[key]
	remember(&p.boot.xids, key, m.stamp)
	if !seen || !last.within(causeWindow, m.stamp) {
		p.emit(cause, m)
	}
}

func (p *Parser) readSXid(m message) outcome {
	match := sxidLine.FindStringSubmatch(m.text)
	if match == nil {
		return garbled
	}
	e := eventAt(gpu.EventSXid, match[1], match[2])
	if e.PCIBusID == "" {
		return garbled
	}
	e.Detail = strings.TrimSpace(m.text[len(match[0]):])
	if e.Detail == "" {
		return garbled // Its text says whether it is fatal.
	}
	continuesReport := strings.HasPrefix(e.Detail, "Severity") || strings.HasPrefix(e.Detail, "Data {")
	p.understand(!continuesReport)
	if !continuesReport {
		p.emit(e, m)
	}
	return settled
}

func eventAt(kind gpu.EventKind, at, code string) gpu.Event {
	e := gpu.Event{Kind: kind}
	e.Code, _ = strconv.Atoi(code)
	e.PCIBusID, _ = gpu.ParsePCIBusID(at)
	return e
}

// A fall is the last report that a GPU fell off the bus.
type fall struct {
	stamp  Stamp
	hasXid bool
}

// readFall reads the reports of a fall from the bus that have no Xid in them, and gives them that of the others.
func (p *Parser) readFall(m message) bool {
	text := squash(m.text)
	if !strings.Contains(text, "fallenoffthebus") {
		return false
	}
	// This may be the start of the message at the probe, which goes on in the next line.
	atProbe := strings.Contains(text, "systemhasfallen") || strings.HasPrefix(text, "nvrm:fallen")
	if atProbe && findRow(m.text, false, "") == nil {
		return false
	}
	at := addressIn(m.text)
	if at == "" && atProbe {
		return p.readRow(m, false)
	}
	if at == "" {
		p.understand(true)
		p.emitRow(RowNamed("gpu_lost"), "", m)
		return true
	}
	if _, recent := p.noteFall(at, fall{m.stamp, false}); !recent {
		p.emit(gpu.Event{Kind: gpu.EventXid, Code: xidFallen, PCIBusID: at, Detail: "GPU has fallen off the bus."}, m)
	}
	// A load of the driver ends an Xid's finding, and one follows every probe.
	if !p.readRow(m, false) {
		p.understand(true)
	}
	return true
}

// noteFall enters a report of a fall, and returns the one before if that was about the same fall.
func (p *Parser) noteFall(at string, f fall) (last fall, recent bool) {
	last, recent = p.boot.falls[at]
	recent = recent && last.stamp.within(sameIncident, f.stamp)
	f.hasXid = f.hasXid || recent && last.hasXid
	remember(&p.boot.falls, at, f)
	return last, recent
}

// cutProcess takes "pid=1, name=x, " off the front of an Xid's text. A name
// may itself hold ", ", so the start of the detail can be the process's own
// words: whoever reads it must go by its end.
func cutProcess(text string) (pid gpu.Optional[int], name, detail string) {
	if rest, ok := strings.CutPrefix(text, "pid="); ok {
		var number string
		number, text, _ = strings.Cut(rest, ", ")
		if n, err := strconv.Atoi(strings.Trim(number, "',")); err == nil && n > 0 {
			pid = gpu.Some(n)
		}
		text = strings.TrimLeft(text, " ")
	}
	if rest, ok := strings.CutPrefix(text, "name="); ok {
		name, text, _ = strings.Cut(rest, ", ")
	}
	if name == "<unknown>" {
		name = ""
	}
	return pid, name, text
}
