// Package kernlog finds what a log says about NVIDIA's GPUs: the kernel's lines in the forms of /dev/kmsg, dmesg, the
// journal, syslog, Talos and Loki, and the lines of Fabric Manager. table.go lists all that it knows besides Xids.
package kernlog

import (
	"bytes"
	"regexp"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

const (
	// maxMessage is the kernel's own limit.
	maxMessage = 1024
	// maxPrefix leaves room for the labels of a log store.
	maxPrefix = 2048
)

// DriverLoaded is the Reason of a restart that is a load of the kernel module, and no boot.
const DriverLoaded = "driver_loaded"

// A Parser reads one log, line by line.
type Parser struct {
	// Now tells the year and zone of dates that have none.
	Now func() time.Time
	// Emit is given each event. The event's Time is the line's date, which may be zero.
	Emit func(gpu.Event, Stamp)

	tally Tally
	// last is the last of the kernel's messages, for as long as the next line may be more of it.
	last message
	// unmatched is the line before, if it showed nothing. It may be the start of a line that was wrapped.
	unmatched []byte
	boot      bootMemory
}

// A message is what the kernel or a service wrote, with all that stood in front of it.
type message struct {
	text, line string
	stamp      Stamp
	outcome    outcome
	// minor is true if it may be prose or the rest of a message that was understood. It is then listed only if it is grave.
	minor bool
	// quoted is true if it stands in quotes, as in JSON that could not be decoded, where nothing tells the order.
	quoted bool
}

// An outcome is what became of a message.
type outcome int

const (
	// settled means that more text would change nothing.
	settled outcome = iota
	// needsDetail is an Xid or an SXid whose meaning depends on text that may be in the next line.
	needsDetail
	// garbled is an Xid whose address or code cannot be read.
	garbled
	notUnderstood
)

// bootMemory is what earlier lines of a boot tell about later ones.
type bootMemory struct {
	uuids map[string]string // By address.
	falls map[string]fall   // By address.
	xids  map[xidKey]Stamp
	// These are kept apart for the kernel and for services, whose lines mix in a journal.
	kernel, service context
	cause           cause
}

// Parse reads a line. It reports whether the line had a message of interest, or more of one.
func (p *Parser) Parse(line []byte) bool {
	if len(line) == 0 || line[0] != '{' && line[0] != '[' || !Mentions(line) {
		return p.ParseEntry(Entry{Text: line})
	}
	entries := Unpack(line)
	if entries == nil {
		return p.ParseEntry(Entry{Text: line})
	}
	for _, entry := range entries {
		p.ParseEntry(entry)
	}
	return true
}

// ParseEntry is Parse for a line that has been unpacked.
func (p *Parser) ParseEntry(entry Entry) bool {
	if p.parseAlone(entry) || p.continueWith(entry.Text) || p.joinWithUnmatched(entry) {
		p.unmatched = p.unmatched[:0]
		return true
	}
	return false
}

func (p *Parser) parseAlone(entry Entry) bool {
	if !Mentions(entry.Text) {
		return p.parseBootMark(entry)
	}
	line := strings.ToValidUTF8(strings.TrimRight(string(entry.Text), " \t\r\n"), "\uFFFD")
	return p.parseKernelLine(line, entry.Time) || p.parseServiceLine(line, entry.Time)
}

// singleSpaced returns text with one space for each run of spaces and tabs.
func singleSpaced(text string) string {
	if !strings.Contains(text, "  ") && !strings.Contains(text, "\t") {
		return text
	}
	spaced := strings.Join(strings.Fields(text), " ")
	if text[0] == ' ' || text[0] == '\t' {
		return " " + spaced
	}
	return spaced
}

// Tally ends the message that is being read, and returns the counts since the last call.
func (p *Parser) Tally() Tally {
	p.closeMessage()
	tally := p.tally
	p.tally = Tally{}
	return tally
}

// parseKernelLine reads the kernel's messages in a line, and reports whether it has any.
func (p *Parser) parseKernelLine(original string, defaultDate time.Time) bool {
	line := singleSpaced(original)
	at := findMessage(line)
	if at < 0 || at > maxPrefix {
		return false
	}
	prefix, rest := line[:at], line[at:]
	stamp, ok := parsePrefix(prefix, p.Now())
	if !ok || isCrashReport(rest) {
		p.refuse(prefix, rest)
		return false
	}
	afterOtherText := !stamp.present() && strings.TrimSpace(prefix) != ""
	if afterOtherText {
		p.continueWith([]byte(prefix))
	}
	inProse := afterOtherText && !StartsWithStamp(prefix)
	continues := prefix != "" && strings.TrimSpace(prefix) == "" && p.last.text != ""
	if continues && p.last.stamp.present() && quotesProgram(p.last.text) {
		return true
	}
	if continues {
		stamp = p.last.stamp
	}
	if stamp.Date.IsZero() {
		stamp.Date = defaultDate
	}

	understood := p.tally.Understood
	isLongMessage := strings.HasPrefix(rest, "NVRM: The NVIDIA ") || strings.HasPrefix(rest, "NVRM: This PCI I/O region")
	for rest != "" {
		text := rest
		quoted := strings.HasSuffix(line[:len(line)-len(rest)], `"`)
		// One of the kernel's own records is one message. What looks like another in it may be a program's words.
		if quotesProgram(rest) || stamp.Kernel && isXid(rest) {
			rest = ""
		} else {
			text, rest = cutMessage(rest)
		}
		if stamp.Kernel && !isLongMessage {
			rest = ""
		}
		text = strings.ToValidUTF8(text[:min(len(text), maxMessage)], "")
		m := message{text: text, line: strings.TrimSpace(prefix + text), stamp: stamp, minor: inProse, quoted: quoted}
		if len(prefix)+len(text) == len(line) && len(original) <= maxPrefix+maxMessage {
			m.line = strings.TrimSpace(original)
		}
		p.read(m, continues)
	}
	// The other markers are words that the lines of services have too.
	isKernels := stamp.Kernel || stamp.Uptime >= 0 || strings.Contains(prefix, "kernel") ||
		strings.HasPrefix(p.last.text, "NVRM") || strings.HasPrefix(p.last.text, "[drm")
	if p.last.outcome == notUnderstood && !isKernels {
		p.last = message{}
		return p.tally.Understood > understood
	}
	return true
}

// refuse counts a message that the kernel did not write.
func (p *Parser) refuse(prefix, text string) {
	if isXid(text) || strings.Contains(text, "SXid (") {
		p.tally.Refused++
	}
	// It may also be the kernel's own line, which has lost the line end before it.
	if strings.HasPrefix(text, "NVRM") && endsWithUptime.MatchString(prefix) && !syslog.MatchString(prefix) {
		p.tally.addUnknown(text[:min(len(text), maxMessage)])
	}
}

var endsWithUptime = regexp.MustCompile(`^\[[ \d.]+\].*\[ *\d+\.\d+\] *$`)

// read takes in one message. If it continues the one before, it need not be understood by itself.
func (p *Parser) read(m message, continues bool) {
	// The driver names a GPU in the first line of these messages, and says what is wrong in the next.
	if p.last.outcome == notUnderstood && strings.HasPrefix(p.last.text, "NVRM: The NVIDIA ") && !isXid(m.text) {
		more := strings.TrimSpace(strings.TrimPrefix(m.text, "NVRM:"))
		if !strings.HasPrefix(more, "The NVIDIA ") && findRow(p.last.text+more, false, "") != nil || isWithinSentence(more) {
			p.extend(more)
			return
		}
	}
	if words, ok := strings.CutPrefix(m.text, "NVRM:"); ok && p.last.text != "" && (p.last.outcome == settled || p.last.minor) {
		m.minor = m.minor || continues || isWithinSentence(words)
	}
	p.closeMessage()
	m.outcome = p.interpret(m)
	p.last = m
}

// closeMessage counts the last message, of which no more can come.
func (p *Parser) closeMessage() {
	switch p.last.outcome {
	case garbled:
		p.tally.Garbled++
	case notUnderstood:
		if !p.last.minor || isGrave(p.last.text) {
			p.tally.addUnknown(p.last.text)
		}
	}
	p.last = message{}
}

var (
	bootLine   = regexp.MustCompile(`^Linux version \d+\.\d`)
	afterStamp = regexp.MustCompile(`(?:kernel:|\]) +Linux +version`)
	loadLine   = regexp.MustCompile(`^NVRM: +loading +NVIDIA `)
	uuidLine   = regexp.MustCompile(`^NVRM: +GPU +at +` + address + `: +(GPU-[0-9a-f-]{36})`)
)

// interpret emits the events of one of the kernel's messages.
func (p *Parser) interpret(m message) outcome {
	switch {
	case strings.HasPrefix(m.text, "Linux version "):
		// Prose may name a Linux version, but only a log puts a time in front.
		inLog := m.stamp.Uptime >= 0 || m.stamp.Kernel || !m.stamp.Date.IsZero() && !m.minor || afterStamp.MatchString(m.line)
		if inLog && !m.quoted && bootLine.MatchString(m.text) && m.stamp.Uptime <= time.Minute {
			p.restart(m, "")
		}
		return settled
	case isXid(m.text):
		return p.readXid(m)
	case quotesProgram(m.text) && p.readRow(m, false):
		return settled
	case strings.Contains(m.text, "SXid ("):
		return p.readSXid(m)
	case loadLine.MatchString(m.text):
		p.understand(true)
		if !m.quoted {
			p.restart(m, DriverLoaded)
		}
		return settled
	}
	if match := uuidLine.FindStringSubmatch(m.text); match != nil {
		at, _ := gpu.ParsePCIBusID(match[1])
		remember(&p.boot.uuids, at, match[2])
		p.understand(false)
		return settled
	}
	if p.readFall(m) || p.readRow(m, false) {
		return settled
	}
	return notUnderstood
}

func (p *Parser) understand(conclusive bool) {
	p.tally.Understood++
	p.tally.Conclusive = p.tally.Conclusive || conclusive
}

// emit completes an event from its message, and hands it on.
func (p *Parser) emit(e gpu.Event, m message) {
	e.UUID = p.boot.uuids[e.PCIBusID]
	e.Time, e.Line, e.Origin = m.stamp.Date, m.line, gpu.OriginLog
	if m.stamp.Kernel {
		e.Origin = gpu.OriginKernel
	}
	p.Emit(e, m.stamp)
}

func (p *Parser) restart(m message, reason string) {
	if reason == DriverLoaded {
		// The modprobe or the service that fails next may still be due to what the probe found.
		p.boot = bootMemory{cause: p.boot.cause}
	} else {
		p.boot, p.tally.Alarming = bootMemory{}, ""
	}
	p.emit(gpu.Event{Kind: gpu.EventRestart, Reason: reason}, m)
}

var (
	journalMark = regexp.MustCompile(`^-- (?:Reboot|Boot [0-9a-f]{32}) --\s*$`)
	// afterName matches the PID after the name that a program gave itself.
	afterName = regexp.MustCompile(`\[\d+\]:? `)
)

// parseBootMark finds the boots that a log shows without the kernel's first line.
func (p *Parser) parseBootMark(entry Entry) bool {
	const timeZero = " 0.000000]"
	line, stamp, isBoot := entry.Text, noStamp, false
	if bytes.HasPrefix(line, []byte("-- ")) {
		isBoot = journalMark.Match(line)
	} else if i := bytes.Index(line, []byte(timeZero)); i >= 0 && i < maxPrefix {
		stamp, isBoot = parsePrefix(string(line[:i+len(timeZero)]), p.Now())
		isBoot = isBoot && stamp.Uptime == 0 && !afterName.Match(line[i:])
	}
	if !isBoot {
		return false
	}
	if stamp.Date.IsZero() {
		stamp.Date = entry.Time
	}
	p.closeMessage()
	text := strings.ToValidUTF8(string(bytes.TrimSpace(line[:min(len(line), maxMessage)])), "\uFFFD")
	p.restart(message{line: text, stamp: stamp}, "")
	return true
}

// maxRemembered bounds each map of a Parser.
const maxRemembered = 1024

func remember[K comparable, V any](in *map[K]V, key K, value V) {
	if *in == nil || len(*in) >= maxRemembered {
		*in = map[K]V{}
	}
	(*in)[key] = value
}
