package kernlog

import (
	"bytes"
	"regexp"
	"strings"
)

// withinSentence matches the start of a later line of the driver's long messages. Its other lines begin with the name
// of a function, or with a capital.
var withinSentence = regexp.MustCompile(`^ *(?:\(PCI ID|[a-z]+[ .,]|Please )`)

func isWithinSentence(text string) bool { return withinSentence.MatchString(text) }

// continueWith takes a line that has no message of its own as the rest of one that was wrapped, if it can be that.
func (p *Parser) continueWith(line []byte) bool {
	if p.last.outcome == settled {
		return false
	}
	more := strings.ToValidUTF8(string(bytes.TrimSpace(line[:min(len(line), maxMessage)])), "")
	// The records of /dev/kmsg are never wrapped.
	if more == "" || strings.HasPrefix(more, "```") || p.last.stamp.Sequence >= 0 || StartsWithStamp(more) {
		p.closeMessage()
		return false
	}
	p.extend(more)
	return p.last.outcome != notUnderstood
}

// extend reads the last message again, with more text.
func (p *Parser) extend(more string) {
	m := p.last
	if len(m.text)+len(more) > maxMessage {
		p.closeMessage()
		return
	}
	// A terminal wraps in the middle of a number or an address too.
	splitsNumber := isDigit(m.text[len(m.text)-1]) && more != "" && isDigit(more[0])
	if !splitsNumber && m.outcome != garbled && (isXid(m.text) || !isXid(m.text+more)) {
		more = " " + more
	}
	m.text, m.line = m.text+more, m.line+more
	m.outcome = p.interpret(m)
	p.last = m
}

// joinWithUnmatched reads a line that showed nothing together with the one before it.
func (p *Parser) joinWithUnmatched(entry Entry) bool {
	text := entry.Text[:min(len(entry.Text), maxMessage)]
	// Nearly every line of a syslog file begins with a date, and is ruled out here.
	if len(p.unmatched) == 0 || len(p.unmatched) > maxMessage || len(text) == 0 || BeginsWithClock(text) {
		p.unmatched = append(p.unmatched[:0], text...)
		return false
	}
	// An indent that all lines have is no part of the text.
	if bytes.HasPrefix(text, []byte("  ")) {
		text = bytes.TrimLeft(text, " ")
	}
	before := len(p.unmatched)
	p.unmatched = append(p.unmatched, text...)
	if !Mentions(p.unmatched) || StartsWithStamp(string(text)) {
		p.unmatched = append(p.unmatched[:0], text...)
		return false
	}
	line := strings.ToValidUTF8(string(p.unmatched), "\uFFFD")
	splitsMarker := findMessage(string(p.unmatched[:before])) < 0 && findMessage(string(text)) < 0
	return splitsMarker && p.parseKernelLine(line, entry.Time) || p.parseServiceLine(line, entry.Time)
}
