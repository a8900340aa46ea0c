package diagnose

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/gputl/gputl/internal/base/kernlog"
)

var (
	// blockRule stands above and below the names of the nodes in the output of "clush -b" and dshbak.
	blockRule  = regexp.MustCompile(`^-{15,16}$`)
	blockNames = regexp.MustCompile(`^([A-Za-z0-9][\w.,\[\]-]*)(?: \(\d+\))?$`)
	// ansibleHeading stands above each node's output.
	ansibleHeading = regexp.MustCompile(`^([\w.-]+) \| (?:CHANGED|SUCCESS|FAILED|UNREACHABLE)`)

	// loopHeading is what a shell loop prints above each node's output, and prompt is that of a shell on the node.
	loopHeading = regexp.MustCompile(
		`^(?:={2,}>?|-{2,4}|#{2,}) +([A-Za-z][\w.-]*\d[\w.-]*) +(?:<?={2,}|-{2,4}|#{2,})$`)
	prompt = regexp.MustCompile(`^(?:\(\S+\) )?\[?[\w.-]+@([\w.-]+)[: ][^$#]{0,200}[$#] `)

	// commandFailed is what a node gives in place of output.
	commandFailed = regexp.MustCompile(
		`^ssh: |ssh_exchange_identification|Permission denied \(|Host key verification failed|` +
			`(?:nvidia-smi|dmesg).*(?:not found|No such file|not permitted)|\| UNREACHABLE`)
	// toolComplaint is what pdsh, clush and srun say of a node whose command failed or hung.
	toolComplaint = regexp.MustCompile(
		`^(?:(?:pdsh@[\w.-]+|clush): |srun: error: (?:Node failure on )?)([\w.,\[\]-]+)(?: \(\d+\))?` +
			`(?:$|: .*(?:exit code 255|command timeout|Killed|Terminated))`)
)

// A blockHeading follows the three lines with which "clush -b" and dshbak name nodes: a rule, the names, and a rule.
type blockHeading struct {
	// linesSeen counts the lines of the heading that have come, up to the present one.
	linesSeen int
	names     string
}

// readHeading follows the lines that name the node of the output below them.
// It reports whether a line has no other use.
func (r *router) readHeading(line []byte) bool {
	if r.heading.linesSeen == 0 && !mayBeHeading(line) {
		return false
	}
	line = bytes.TrimSpace(line)
	if r.readBlockHeading(line) {
		return true
	}
	if node, ok := nodeIn(loopHeading, line); ok {
		r.enterBlock(node)
		return true
	}
	if node, ok := nodeIn(prompt, line); ok {
		r.enterBlock(node)
		r.shell = r.block
		return false // The command may name the columns of what follows.
	}
	if node, ok := nodeIn(ansibleHeading, line); ok {
		r.enterBlock(node)
		r.block.inspectOtherLine(line) // The heading may say that the node was unreachable.
		return true
	}
	if node, ok := nodeIn(toolComplaint, line); ok {
		if s := r.source(node); s != nil && s.failure == "" {
			s.failure = string(line)
		}
		return true
	}
	return false
}

// mayBeHeading is much faster than the patterns.
func mayBeHeading(line []byte) bool {
	// These begin a rule, a loop's heading, or a complaint of pdsh, clush or srun.
	const firstBytes = "-=#pcs"
	if len(line) == 0 || kernlog.BeginsWithClock(line) {
		return false
	}
	// A prompt has an @, and Ansible's heading has a bar.
	return strings.IndexByte(firstBytes, line[0]) >= 0 || bytes.ContainsAny(line[1:min(len(line), 80)], "|@")
}

// readBlockHeading follows a blockHeading, and reports whether a line is one of its rules.
func (r *router) readBlockHeading(line []byte) bool {
	before := r.heading
	r.heading = blockHeading{}
	if blockRule.Match(line) {
		if before.linesSeen == 2 && !captions.MatchString(before.names) {
			r.enterBlock(before.names)
		} else {
			r.heading.linesSeen = 1
		}
		return true
	}
	if before.linesSeen == 1 {
		if match := blockNames.FindSubmatch(line); match != nil {
			r.heading = blockHeading{linesSeen: 2, names: string(match[1])}
		}
	}
	return false
}

// nodeIn returns the node that the first group of a pattern names, and whether the line matches.
func nodeIn(pattern *regexp.Regexp, line []byte) (node string, ok bool) {
	match := pattern.FindSubmatch(line)
	if match == nil {
		return "", false
	}
	return nodeName(string(match[1])), true
}

// enterBlock gives the lines that follow to a node, unless there are too many nodes.
func (r *router) enterBlock(node string) {
	if s := r.source(node); s != nil {
		r.block = s
	}
}
