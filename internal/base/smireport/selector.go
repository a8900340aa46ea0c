package smireport

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxPasteBytes is the most that a Selector keeps. It is several times the XML of 8 GPUs with all their clock tables.
const maxPasteBytes = 8 << 20

// maxParts bounds the rows of CSV and lists that a Selector keeps.
const maxParts = 1024

// A Selector picks nvidia-smi's lines out of other text, and sorts them by form. The zero Selector is ready for use.
type Selector struct {
	// overflowed is true if there was more than is kept.
	overflowed bool

	xml, text, table strings.Builder
	parts            []*part
	// omitted is true if someone has marked a place where lines of a report were left out.
	omitted bool

	// in is the form of the last line that was taken, for as long as the next may be more of it.
	in reading
	// heading is the indentation of the GPU's heading in a text report, or -1 in a fragment.
	heading int
	// indented is true once a line under that heading was indented further.
	indented bool
	// wantsValue is true after a field that ends in its colon.
	wantsValue bool
	// value is that of the last field.
	value       string
	layout      *csvLayout
	row, misses int
	// header is the line that named the layout, and partialRow a row that may go on in the next line.
	header, partialRow string
	listed             *part
}

type reading int

const (
	inNothing reading = iota
	inXML
	inText
	inTable
	inCSV
	inList
)

// Fork returns an empty Selector for another machine's lines in the same paste. It knows the columns that the command asked for.
func (s *Selector) Fork() *Selector { return &Selector{layout: s.layout} }

// Size is about how many bytes the Selector holds.
func (s *Selector) Size() int { return s.xml.Len() + s.text.Len() + s.table.Len() + len(s.parts)<<11 }

// topLines start what nvidia-smi prints at the margin: the head of a report, or a complaint.
var topLines = regexp.MustCompile(`^(?:(?:Attached +(?:GPUs|Units)|(?:Driver|CUDA|KMD|CUDA +UMD) +Version)\s*:|=+NVSMI LOG=|` +
	`Unable +to +determine +the|Failed +to +initialize +NVML|NVIDIA-SMI +(?:has +failed|couldn)|No +devices +(?:were +)?found|` +
	`WARNING: +infoROM)`)

// processField matches a line whose value a process may have chosen.
var processField = regexp.MustCompile(`^Name\s*: `)

// Take keeps a line if it is nvidia-smi's, and reports whether it is that or empty.
func (s *Selector) Take(line []byte) bool {
	content := bytes.TrimSpace(line)
	if s.takeXML(line, content) {
		return true
	}
	if len(content) == 0 {
		return true
	}
	if s.in == inNothing && s.layout == nil && !mayBegin(content) {
		return false
	}
	text := string(content)
	if s.in != inNothing && omission.MatchString(text) {
		s.omitted = true
		if s.in == inText {
			s.keep(&s.text, line)
		}
		return true
	}
	if s.takeTable(line, text) || s.takeText(line, text) || s.takeList(text) || s.takeCSV(text) {
		return true
	}
	s.enter(inNothing)
	return processField.MatchString(text)
}

// mayBegin rules out the lines of a log fast. Those have a time in front, so a colon between digits or a bracket.
func mayBegin(content []byte) bool {
	if bytes.Contains(content, []byte("--query-")) || bytes.Contains(content, []byte("| NVIDIA-SMI")) {
		return true
	}
	if content[0] == '[' || content[0] == '{' || isDigit(content[0]) {
		return false
	}
	colon := bytes.IndexByte(content, ':')
	hasTime := colon > 2 && colon+3 < len(content) && isDigit(content[colon-1]) && content[colon-3] == ' ' && content[colon+3] == ':'
	// A line with no mark at all is a heading at most, or the complaint that there are no devices.
	isProse := colon < 0 && len(content) > 60 && content[0] != 'N' && !bytes.ContainsAny(content, "|+=._")
	return !hasTime && !isProse
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// enter notes the form of the present line.
func (s *Selector) enter(next reading) {
	switch s.in {
	case next:
		return
	case inText:
		s.keep(&s.text, []byte(gap))
	case inCSV:
		s.layout = nil
	case inList:
		s.endListed()
	}
	s.in = next
}

func (s *Selector) keep(into *strings.Builder, line []byte) {
	s.overflowed = s.overflowed || s.Size()+len(line) > maxPasteBytes
	if !s.overflowed {
		into.Write(line)
		into.WriteByte('\n')
	}
}

func (s *Selector) takeXML(line, content []byte) bool {
	begins := len(content) > 0 && content[0] == '<' && bytes.Contains(content, []byte("<nvidia_smi_log"))
	if s.in != inXML && !begins {
		return false
	}
	// If the report is cut short, a log may follow it.
	if len(content) > 0 && content[0] != '<' && bytes.Contains(content, []byte("NVRM")) {
		return false
	}
	s.enter(inXML)
	s.keep(&s.xml, line)
	if bytes.Contains(content, []byte("</nvidia_smi_log>")) {
		s.enter(inNothing)
	}
	return true
}

func (s *Selector) takeTable(line []byte, text string) bool {
	isRule := strings.HasPrefix(text, "+--") || strings.HasPrefix(text, "+==")
	isRow := text[0] == '|' && (s.in == inTable || !strings.Contains(text, "NVRM"))
	isRest := s.in == inTable && (strings.HasSuffix(text, "|") || strings.HasSuffix(text, "+") || strings.Contains(text, " | "))
	if !isRule && !isRow && !isRest && !strings.Contains(text, "| NVIDIA-SMI") {
		return false
	}
	// A table of Markdown may quote a log. Only the list of processes has that word with a right to it.
	if strings.Contains(text, "NVRM") && !strings.Contains(text, "MiB") {
		return false
	}
	s.enter(inTable)
	s.keep(&s.table, line)
	return true
}

var (
	// fieldLine and headingLine match the lines of a report whose names are not known.
	fieldLine    = regexp.MustCompile(`^[A-Za-z][\w .()/-]{0,50}\s+:(?:\s|$)`)
	pendingField = regexp.MustCompile(`^Pending\s+: +(?:Yes|No)$`)
	headingLine  = regexp.MustCompile(`^[a-z]?[A-Z][\w./-]*(?:\s+[A-Z0-9][\w./-]*){0,6}$`)
)

func (s *Selector) takeText(line []byte, text string) bool {
	indent := indentOf(string(line))
	label, value, _ := strings.Cut(text, ":")
	label = strings.TrimSpace(label)
	isLog := (strings.Contains(text, "NVRM") || strings.Contains(text, "SXid (")) && !processField.MatchString(text)
	unquoted := strings.TrimLeft(text, "`\"")
	if _, quotation, ok := strings.Cut(text, "`Unable to determine"); ok {
		quotation, _, _ = strings.Cut(quotation, "`")
		unquoted = "Unable to determine" + quotation
	}
	switch {
	case gpuHeading.MatchString(text):
		s.heading, s.indented = indent, false
	case topLines.MatchString(unquoted):
		s.enter(inNothing)
		s.heading, s.indented, line = -1, false, []byte(unquoted)
	case isLog:
		return false
	case s.in == inText && s.heading >= 0 && indent > s.heading:
		s.indented = true
	case s.in == inText && (s.wantsValue || text[0] == ':' || wholeValue(s.value, text) != ""):
	case s.in == inText && !s.indented && (fieldLine.MatchString(text) || headingLine.MatchString(text) || isKnownField(label)):
	case isFragmentStart(label, strings.TrimSpace(value) != "" || strings.HasSuffix(text, " :")), pendingField.MatchString(text):
		s.enter(inNothing)
		s.heading, s.indented = -1, false
	default:
		return false
	}
	s.enter(inText)
	s.keep(&s.text, line)
	s.value = strings.TrimSpace(value)
	// A complaint that was wrapped has its address or its cause in the next line.
	isComplaint := strings.HasPrefix(text, "Unable") && !strings.Contains(text, "Error") && !strings.Contains(text, "lost")
	s.wantsValue = strings.HasSuffix(text, " :") || isComplaint
	return true
}

// isFragmentStart reports whether a line can be the first of a part of a report. Other text has lines that begin with
// "PCI:" or "Temperature:" too, but a section has no value.
func isFragmentStart(label string, isField bool) bool {
	if label == "" || len(label) > 50 || label == strings.ToLower(label) || !unicode.IsLetter(rune(label[0])) {
		return false
	}
	name := normalise(label)
	return beginsFragment(name) && isSection(name) != isField
}

func isKnownField(label string) bool {
	name := normalise(label)
	for _, fields := range sections {
		if slices.Contains(fields, name) {
			return true
		}
	}
	return beginsFragment(name)
}

// addPart keeps the worst part for each GPU, so that a long series of samples takes no more memory than one.
func (s *Selector) addPart(p *part) {
	i := slices.IndexFunc(s.parts, func(old *part) bool { return old.form == p.form && old.Device == p.Device && isNamed(p.Device) })
	switch {
	case i >= 0 && p.gravity() >= s.parts[i].gravity():
		s.parts[i] = p
	case i >= 0:
	case len(s.parts) < maxParts:
		s.parts = append(s.parts, p)
	default:
		s.overflowed = true
	}
}
