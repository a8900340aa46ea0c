// Package kernlog finds the NVIDIA driver's events in lines of a kernel log,
// in the forms of /dev/kmsg, dmesg, the journal and syslog.
package kernlog

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

const (
	// maxMessage is the kernel's own limit. maxPrefix leaves room for a journal entry as JSON.
	maxMessage, maxPrefix = 1024, 2048
	// maxAddresses bounds what a Parser remembers.
	maxAddresses = 1024
	// sameFall is how far apart two lines about one fall from the bus can be.
	sameFall  = time.Minute
	xidFallen = 79
)

// A Parser reads one log, line by line.
type Parser struct {
	// Now tells the year and zone of dates that have none.
	Now func() time.Time
	// SawDriver is true once a line was read that is beyond doubt the driver's.
	SawDriver bool
	// Refused counts the lines that have an Xid but are not the kernel's, and Garbled those whose Xid cannot be read.
	Refused, Garbled int

	uuids map[string]string // By address.
	falls map[string]fall
	// subject is the GPU of a message that goes on in the next lines.
	subject string
}

// A fall is the last report that a GPU fell off the bus.
type fall struct {
	stamp  Stamp
	hasXid bool
}

// starts are the words with which a message of interest begins. Each has a
// byte that must be in its line, and which rules most lines out much faster.
var starts = [...]struct {
	words []byte
	sign  byte
}{{[]byte("NVRM: "), 'V'}, {[]byte("nvidia-nvswitch"), 'X'}, {[]byte("SXid ("), 'X'}, {[]byte("Linux version "), 'L'}}

// Parse returns the event in a line, if there is one. The event's Time is the line's date, which may be zero.
func (p *Parser) Parse(line []byte) (gpu.Event, Stamp, bool) {
	at := -1
	for _, start := range starts {
		if bytes.IndexByte(line, start.sign) < 0 {
			continue
		}
		if i := bytes.Index(line, start.words); i >= 0 && (at < 0 || i < at) {
			at = i
		}
	}
	if at < 0 {
		return p.parseBootMark(line)
	}
	if at > maxPrefix {
		return gpu.Event{}, Stamp{}, false
	}
	text := strings.TrimRight(string(line[:min(len(line), at+maxMessage)]), " \t\r\n")
	stamp, ok := parsePrefix(text[:at], p.Now())
	looksLikeXid := strings.HasPrefix(text[at:], "NVRM: Xid (") || text[at:] == "NVRM: Xid" && (stamp.Uptime >= 0 || !stamp.Date.IsZero()) ||
		text[at] != 'N' && strings.Contains(text[at:], "SXid (")
	if !ok && looksLikeXid {
		p.Refused++
	}
	// Prose may name a Linux version, but only a log puts a time in front.
	if !ok || text[at] == 'L' && stamp.Uptime < 0 && !strings.HasSuffix(text[:at], "kernel: ") && !strings.HasSuffix(text[:at], "] ") && !stamp.Kernel {
		return gpu.Event{}, stamp, false
	}
	e, ok := p.parseMessage(strings.ToValidUTF8(text[at:], "\uFFFD"), stamp)
	if looksLikeXid && e.PCIBusID == "" {
		p.Garbled++
	}
	// Prose may quote "NVRM: " too, but has no time in front.
	p.SawDriver = p.SawDriver || text[at] != 'L' && (ok || stamp.Uptime >= 0 || !stamp.Date.IsZero() || stamp.Kernel)
	return finish(e, stamp, text), stamp, ok
}

func finish(e gpu.Event, stamp Stamp, line string) gpu.Event {
	e.Time, e.Line, e.Origin = stamp.Date, strings.ToValidUTF8(strings.TrimSpace(line), "\uFFFD"), gpu.OriginLog
	if stamp.Kernel {
		e.Origin = gpu.OriginKernel
	}
	return e
}

var (
	journalMark = regexp.MustCompile(`^-- (?:Reboot|Boot [0-9a-f]{32}) --\s*$`)
	// crashReport matches the PID after the name that a program gave itself.
	crashReport = regexp.MustCompile(`\[\d+\]:? `)
)

// parseBootMark finds the boots that a log shows without the kernel's first line.
func (p *Parser) parseBootMark(line []byte) (gpu.Event, Stamp, bool) {
	stamp, ok := Stamp{Uptime: -1, Sequence: -1}, false
	const timeZero = " 0.000000]"
	if bytes.HasPrefix(line, []byte("-- ")) {
		ok = journalMark.Match(line)
	} else if i := bytes.Index(line, []byte(timeZero)); i >= 0 && i < maxPrefix {
		stamp, ok = parsePrefix(string(line[:i+len(timeZero)]), p.Now())
		ok = ok && stamp.Uptime == 0 && !crashReport.Match(line[i:])
	}
	if !ok {
		return gpu.Event{}, stamp, false
	}
	return finish(p.restart(), stamp, string(line[:min(len(line), maxMessage)])), stamp, true
}

func (p *Parser) restart() gpu.Event {
	p.uuids, p.falls, p.subject = nil, nil, ""
	return gpu.Event{Kind: gpu.EventRestart}
}

const address = `((?:PCI:)?[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?)`

var (
	// These stop before the free text, which is most of a line and costs most to match.
	xidLine  = regexp.MustCompile(`^NVRM: Xid \(` + address + `(?: GPU-I:(\d{1,3}))?(?: GPU-CI:\d+)?\): (\d{1,6})(?:,|$)`)
	sxidLine = regexp.MustCompile(`^(?:nvidia-nvswitch\d+: )?SXid \(` + address + `\): (\d{1,6})(?:,|$)`)
	bootLine = regexp.MustCompile(`^Linux version \d+\.\d`)
	uuidLine = regexp.MustCompile(`^NVRM: GPU at ` + address + `: (GPU-[0-9a-f-]{36})`)
	gpuLine  = regexp.MustCompile(`^NVRM: (?:GPU (?:at )?|The NVIDIA GPU )` + address + `:?`)
)

func (p *Parser) parseMessage(message string, stamp Stamp) (e gpu.Event, ok bool) {
	if strings.HasPrefix(message, "Linux version ") {
		// The report of a crash starts with the program's name, whose 15 characters end before the dot.
		if !bootLine.MatchString(message) || stamp.Uptime > time.Minute {
			return e, false
		}
		return p.restart(), true
	}
	if m := xidLine.FindStringSubmatch(message); m != nil {
		e = p.about(gpu.EventXid, m[1], m[3])
		if instance, err := strconv.Atoi(m[2]); err == nil {
			e.GPUInstance = gpu.Some(instance)
		}
		e.PID, e.Process, e.Detail = cutProcess(strings.TrimSpace(message[len(m[0]):]))
		if e.Code == xidFallen {
			last, recent := p.noteFall(e.PCIBusID, fall{stamp, true})
			e.Repeat = recent && !last.hasXid
		}
		return e, e.PCIBusID != ""
	}
	if m := sxidLine.FindStringSubmatch(message); m != nil {
		e = p.about(gpu.EventSXid, m[1], m[2])
		e.Detail = strings.TrimSpace(message[len(m[0]):])
		continued := strings.HasPrefix(e.Detail, "Severity ") || strings.HasPrefix(e.Detail, "Data {")
		return e, e.PCIBusID != "" && !continued
	}
	if m := uuidLine.FindStringSubmatch(message); m != nil {
		at, _ := gpu.ParsePCIBusID(m[1])
		remember(&p.uuids, at, m[2])
		return e, false
	}
	if strings.HasPrefix(message, "NVRM: loading NVIDIA ") {
		return p.restart(), true
	}
	return p.parseOther(message, stamp)
}

// parseOther reads the reports that have no Xid.
func (p *Parser) parseOther(message string, stamp Stamp) (e gpu.Event, ok bool) {
	rest := ""
	if m := gpuLine.FindStringSubmatch(message); m != nil {
		p.subject, rest = m[1], strings.TrimSpace(message[len(m[0]):])
	} else if strings.HasPrefix(message, "NVRM: fallen off the bus") {
		rest = "has fallen off the bus"
	}
	switch {
	case strings.HasPrefix(rest, "RmInitAdapter failed"):
		e = p.about(gpu.EventInitFailed, p.subject, "")
	case strings.HasPrefix(strings.TrimPrefix(rest, "GPU "), "has fallen off the bus"),
		strings.HasPrefix(message, "NVRM: The NVIDIA GPU ") && strings.Contains(rest, "fallen off the bus"):
		e = p.about(gpu.EventXid, p.subject, strconv.Itoa(xidFallen))
		rest = "GPU has fallen off the bus."
		if _, recent := p.noteFall(e.PCIBusID, fall{stamp, false}); recent {
			return e, false
		}
	}
	e.Detail = rest
	return e, e.PCIBusID != ""
}

func (p *Parser) about(kind gpu.EventKind, at, code string) gpu.Event {
	e := gpu.Event{Kind: kind}
	e.Code, _ = strconv.Atoi(code)
	e.PCIBusID, _ = gpu.ParsePCIBusID(at)
	e.UUID = p.uuids[e.PCIBusID]
	return e
}

// noteFall enters a report of a fall, and returns the one before if that was about the same fall.
func (p *Parser) noteFall(at string, f fall) (last fall, recent bool) {
	last, recent = p.falls[at]
	recent = recent && (f.stamp.Uptime-last.stamp.Uptime).Abs() < sameFall && f.stamp.Date.Sub(last.stamp.Date).Abs() < sameFall
	f.hasXid = f.hasXid || recent && last.hasXid
	remember(&p.falls, at, f)
	return last, recent
}

func remember[V any](in *map[string]V, key string, value V) {
	if *in == nil || len(*in) >= maxAddresses {
		*in = map[string]V{}
	}
	(*in)[key] = value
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
		if rest, ok := strings.CutPrefix(text, "name="); ok {
			name, text, _ = strings.Cut(rest, ", ")
		}
	}
	if name == "<unknown>" {
		name = ""
	}
	return pid, name, text
}
