package diagnose

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/gputl/gputl/internal/base/kernlog"
	"github.com/gputl/gputl/internal/base/smireport"
)

const (
	// maxNodes bounds the nodes of one file.
	maxNodes = 10_000
	// maxReportBytes bounds the output of nvidia-smi that is kept of all of them together.
	maxReportBytes = 512 << 20
)

// A router gives each line of a file to its node's report or log.
type router struct {
	file   *file
	byNode map[string]*source
	// block is the node whose heading was last seen, and logHost the one that the last line of syslog named.
	block, logHost *source
	// shell is the node of the last prompt. A log that is shown there may be of others.
	shell *source
	// hostWord is the name of logHost as that line had it, between spaces.
	hostWord []byte
	// ruled counts the lines of a heading of "clush -b" that have been seen, and heading is its names.
	ruled   int
	heading string

	reportBytes int
	// tooLarge is true if lines were left out for one of the limits.
	tooLarge bool
}

func newRouter(f *file) *router {
	r := &router{file: f, byNode: map[string]*source{}}
	r.block = r.source("")
	return r
}

// source returns a node's, or nil if there are too many.
func (r *router) source(node string) *source {
	if s := r.byNode[node]; s != nil || len(r.byNode) > maxNodes {
		r.tooLarge = r.tooLarge || s == nil
		return s
	}
	s := &source{file: r.file, node: strings.Clone(node), selector: &smireport.Selector{}, log: newLog()}
	if r.block != nil {
		s.selector = r.block.selector.Fork()
	}
	r.byNode[s.node], r.file.sources = s, append(r.file.sources, s)
	return s
}

func (r *router) route(entry kernlog.Entry) {
	if r.readHeading(entry.Text) {
		return
	}
	entry = r.stripPrefixes(entry)
	entries := unpack(entry.Text)
	if entries == nil {
		r.deliver(entry)
	}
	for _, inner := range entries {
		inner.Host = cmp.Or(entry.Host, inner.Host)
		r.deliver(r.stripPrefixes(inner))
	}
}

// unpack returns the lines that a line of JSON holds, or nil.
func unpack(line []byte) []kernlog.Entry {
	line = bytes.TrimLeft(line, " ")
	if !bytes.HasPrefix(line, []byte("{")) && !bytes.HasPrefix(line, []byte("[{")) {
		return nil
	}
	// Most of a journal is about other things, and need not be decoded.
	if bytes.Contains(line, []byte(`"MESSAGE"`)) && !kernlog.Mentions(line) {
		return nil
	}
	return kernlog.Unpack(line)
}

func (r *router) deliver(entry kernlog.Entry) {
	s := r.block
	if name := nodeName(entry.Host); name != "" {
		s = r.source(name)
	}
	if s == nil || r.takeReportLine(s, entry.Text) {
		return
	}
	if s.node == "" || s == r.shell {
		s = r.sourceOfLog(s, entry.Text)
	}
	switch {
	case s == nil:
	case startsAnotherLog(entry.Text):
		s.endLog()
	case !s.log.parser.ParseEntry(entry):
		r.file.otherLines++
		s.inspectOtherLine(entry.Text)
	}
}

func (r *router) takeReportLine(s *source, line []byte) bool {
	if r.reportBytes > maxReportBytes {
		r.tooLarge = true
		return false
	}
	before := s.selector.Size()
	taken := s.selector.Take(line)
	r.reportBytes += s.selector.Size() - before
	return taken
}

// stripPrefixes takes times and labels off a line. They may come in any order, and the outermost name counts.
func (r *router) stripPrefixes(entry kernlog.Entry) kernlog.Entry {
	for range 3 {
		rest, at := cutTime(entry.Text)
		if !at.IsZero() {
			entry.Text, entry.Time = rest, at
		}
		found := labelOf(entry.Text)
		rest = entry.Text[found.length:]
		if found.length == 0 || !found.certain && !r.isLabel(found.name, rest) {
			break
		}
		entry.Text = rest
		if entry.Host == "" && (found.certain || !captions.MatchString(found.name)) {
			entry.Host = found.name
		}
	}
	return entry
}

var isTalos = regexp.MustCompile(`^\S+: +kern: `)

// isLabel decides whether a word before a colon was put there by a tool. It was if what follows can begin a line
// of nvidia-smi or a log, and from then on it is on every line.
func (r *router) isLabel(word string, rest []byte) bool {
	if name := nodeName(word); name != "" && r.byNode[name] != nil {
		return true
	}
	if len(bytes.TrimSpace(rest)) == 0 || partOfMessage.MatchString(word) {
		return false
	}
	rest, at := cutTime(rest)
	text := string(rest)
	if isTalos.MatchString(text) || strings.HasPrefix(text, `{"`) {
		return true
	}
	if !at.IsZero() || kernlog.StartsWithStamp(text) || strings.HasPrefix(strings.TrimSpace(text), "NVRM") || commandFailed.MatchString(text) {
		return true
	}
	if strings.HasPrefix(text, "nvidia") || strings.Contains(text, "PCIe Bus Error") || strings.Contains(text, "] [tid ") {
		return true
	}
	return r.block.selector.Fork().Take(rest)
}

// readHeading follows the headings with which "clush -b", dshbak and Ansible name nodes, and reports whether a line is one.
func (r *router) readHeading(line []byte) bool {
	mayBeHeading := len(line) > 0 && (strings.IndexByte("-=#pcs", line[0]) >= 0 || bytes.ContainsAny(line[1:min(len(line), 80)], "|@"))
	if r.ruled == 0 && (kernlog.BeginsWithClock(line) || !mayBeHeading) {
		return false
	}
	enter := func(node string) *source {
		if s := r.source(node); s != nil {
			r.block = s
		}
		return r.block
	}
	line = bytes.TrimSpace(line)
	ruled := r.ruled
	r.ruled = 0
	switch isRule := blockRule.Match(line); {
	case isRule && ruled == 2 && !captions.MatchString(r.heading):
		enter(r.heading)
		return true
	case isRule:
		r.ruled = 1
		return true
	case ruled == 1 && blockNames.Match(line):
		r.ruled, r.heading = 2, string(blockNames.FindSubmatch(line)[1])
	}
	if match := loopHeading.FindSubmatch(line); match != nil {
		enter(nodeName(string(match[1])))
		return true
	}
	if match := prompt.FindSubmatch(line); match != nil {
		r.shell = enter(nodeName(string(match[1])))
		return false // The command may name the columns of what follows.
	}
	if match := ansibleHeading.FindSubmatch(line); match != nil {
		enter(nodeName(string(match[1]))).inspectOtherLine(line)
		return true
	}
	if match := toolComplaint.FindSubmatch(line); match != nil {
		if s := r.source(nodeName(string(match[1]))); s != nil && s.failure == "" {
			s.failure = string(line)
		}
		return true
	}
	return false
}

// sourceOfLog returns the source for a line of a log that has no label. A line with no host goes with the one before it.
func (r *router) sourceOfLog(unnamed *source, line []byte) *source {
	header, _, _ := bytes.Cut(line, []byte(": "))
	if r.logHost != nil && bytes.Contains(header, r.hostWord) { // This spares most lines a closer look.
		return r.logHost
	}
	isBoot := bytes.Contains(line, []byte(" 0.000000]"))
	if !isBoot && !kernlog.Mentions(line) {
		if startsAnotherLog(line) && r.logHost != nil {
			r.logHost.endLog()
			r.logHost = nil
		}
	} else if host := kernlog.HostOf(line); nodeName(host) != "" {
		s := r.source(nodeName(host))
		r.hostWord = []byte(" " + host + " ")
		if r.logHost == nil && s != nil && s.log.count == 0 {
			// The lines before were of the same log, from before the machine had its name.
			s.log, unnamed.log = unnamed.log, s.log
		}
		r.logHost = s
		return s
	}
	if r.logHost != nil {
		return r.logHost
	}
	return unnamed
}

var logHeading = regexp.MustCompile(`^ *(?:journalctl\b.*|/var/log/\S+):$`)

// startsAnotherLog knows the rules and headings between the logs of a bug report, which are in no order.
func startsAnotherLog(line []byte) bool {
	return bytes.HasPrefix(line, []byte("____________________")) || bytes.HasSuffix(line, []byte(":")) && logHeading.Match(line)
}

// faultWords show a fault wherever they stand.
var faultWords = []string{
	"ERR!", "<inactive>", "off the bus", "NV_ERR_GPU_IS_LOST", "NV_ERR_RESET", "GPU is lost", "requires reset", "Unknown Error",
	"Unlicensed", "RmInitAdapter", "Xid (", "previous Xid", "is corrupted",
}

// inspectOtherLine keeps a line that was not recognised if it may be the remains of one that shows a fault.
func (s *source) inspectOtherLine(line []byte) {
	// A whole line of a log is about something else.
	if kernlog.BeginsWithClock(line) {
		return
	}
	text := strings.ToValidUTF8(string(line[:min(len(line), 4096)]), "")
	isFault := slices.ContainsFunc(faultWords, func(word string) bool { return strings.Contains(text, word) })
	switch {
	case s.stray == "" && isFault && !kernlog.StartsWithStamp(text):
		s.stray = strings.TrimSpace(text)
	case s.failure == "" && s.node != "" && len(text) < 200 && !kernlog.StartsWithStamp(text) && commandFailed.MatchString(text):
		s.failure = strings.TrimSpace(text)
	}
}
