package diagnose

import (
	"bytes"
	"cmp"
	"net/netip"
	"regexp"
	"strings"
	"time"
)

// cutTime takes off the time that "kubectl logs --timestamps", Docker and logcli put in front of each line.
// If there is none, it returns the whole line and the zero time.
func cutTime(line []byte) (rest []byte, at time.Time) {
	if len(line) < len(time.DateTime) || line[4] != '-' || line[10] != 'T' {
		return line, time.Time{}
	}
	stamp, rest, _ := bytes.Cut(line, []byte(" "))
	if !isToolsTime(stamp, rest) {
		return line, time.Time{}
	}
	at, err := time.Parse(time.RFC3339Nano, string(stamp))
	if err != nil {
		return line, time.Time{}
	}
	return rest, at
}

// isToolsTime tells the time of such a tool from rsyslog's own, which belongs to its line.
// rsyslog writes a zone and microseconds at most, and then a host and a program.
func isToolsTime(stamp, rest []byte) bool {
	if bytes.HasPrefix(rest, []byte("{")) {
		return true
	}
	hasNanoseconds := len(stamp) == len("2006-01-02T15:04:05.999999999Z") ||
		len(stamp) == len("2006-01-02T15:04:05.999999999+07:00")
	if hasNanoseconds {
		return !kernelRest.Match(rest)
	}
	return bytes.HasSuffix(stamp, []byte("Z")) && !syslogRest.Match(rest) && !kernelRest.Match(rest)
}

var (
	// syslogRest and kernelRest match what follows the time in a line of syslog.
	syslogRest = regexp.MustCompile(`^[a-z0-9][\w.-]* [A-Za-z/][\w./@()-]*(?:\[\d+\])?: `)
	kernelRest = regexp.MustCompile(`^(?:[\w.-]+ )?kernel: `)
	// parallelLabel is what pdsh, clush, "srun -l" and talosctl put in front of a line.
	parallelLabel = regexp.MustCompile(`^ {0,5}([A-Za-z0-9][\w.-]{0,62}(?:\[\d+[,-][\d,-]+\][\w.-]*)?):(?: |$)`)
	// grepLabel is the file's name and the line's number that grep puts in front of a report's line, with no space.
	// The report's own indentation is a multiple of four. The groups are the name and the start of the report's line.
	grepLabel = regexp.MustCompile(`^(?:(?:\S*/)?([\w.-]+?)[:-])??(?:\d+[:-])?((?:    )+[A-Za-z]|GPU 0000)`)
	// composeLabel is what Docker Compose puts in front of a line.
	composeLabel = regexp.MustCompile(`^([a-z0-9][\w.-]*[_-]\d+) +\|(?: |$)`)
	// podLabel is that of "kubectl logs --prefix", and streamLabels are logcli's.
	podLabel     = regexp.MustCompile(`^\[pod/([\w.-]+)/[\w.-]+\] ?`)
	streamLabels = regexp.MustCompile(`^\{(?:\w+="[^"]*",? ?)*\} +`)
	streamHost   = regexp.MustCompile(`\b(?:host|hostname|node|node_name|nodename)="([^"]+)"`)
)

// A label is a prefix that may name a node.
type label struct {
	name string
	// certain is true if nothing else looks like it.
	certain bool
	// length is how many bytes of the line the label takes.
	length int
}

// labelOf returns the label at the start of a line. Its length is 0 if there is none.
func labelOf(line []byte) label {
	word, rest, _ := bytes.Cut(bytes.TrimLeft(line, " "), []byte(" "))
	if found := grepLabelOf(line, word); found.length > 0 {
		return found
	}
	switch {
	case len(word) == 0:
	case word[len(word)-1] == ':':
		if match := parallelLabel.FindSubmatch(line); match != nil {
			return label{name: string(match[1]), length: len(match[0])}
		}
	case bytes.HasPrefix(word, []byte("[pod/")):
		if match := podLabel.FindSubmatch(line); match != nil {
			return label{name: string(match[1]), certain: true, length: len(match[0])}
		}
	case word[0] == '{':
		if labels := streamLabels.Find(line); labels != nil {
			found := label{certain: true, length: len(labels)}
			if host := streamHost.FindSubmatch(labels); host != nil {
				found.name = string(host[1])
			}
			return found
		}
	case bytes.HasPrefix(bytes.TrimLeft(rest, " "), []byte("|")):
		if match := composeLabel.FindSubmatch(line); match != nil {
			return label{name: string(match[1]), length: len(match[0])}
		}
	}
	return label{}
}

func grepLabelOf(line, firstWord []byte) label {
	mayBeLabel := bytes.HasSuffix(firstWord, []byte(":")) || bytes.HasSuffix(firstWord, []byte("-")) ||
		bytes.HasSuffix(firstWord, []byte("GPU"))
	if !mayBeLabel || line[0] == ' ' {
		return label{}
	}
	match := grepLabel.FindSubmatch(line)
	if match == nil {
		return label{}
	}
	name, reportStart := string(match[1]), match[2]
	// Other words stand before a colon and four spaces too, but a file's name has a dot or a digit.
	isPlainWord := name != "" && !strings.ContainsAny(name, ".0123456789")
	if isPlainWord || partOfMessage.MatchString(name) {
		return label{}
	}
	return label{name: name, certain: true, length: len(match[0]) - len(reportStart)}
}

var (
	// partOfMessage matches the words before a colon that belong to the line itself.
	partOfMessage = regexp.MustCompile(`^(?:NVRM|NVML|WARNING|kern|kernel|user|daemon|modprobe|nv-.*|` +
		`nvidia(?:[_-](?:modeset|uvm|drm|nvlink|nvswitch\d*|peermem|gridd|fabric.*|persistenced))?)$`)
	// captions are words and names of files that people and programs put before output.
	captions = regexp.MustCompile(`^(?:[A-Z][A-Za-z]*|error|err|warning|info|stdout|stderr|out|output|message|msg|` +
		`logs?|dmesg|journal|journalctl|syslog|messages|nvidia-smi|srun|bash|sh|.*\.(?:log|txt|out)(?:\.\d+)?)$`)
)

// nodeName returns the name under which a node's lines are gathered, or "" for a name that tells nothing.
func nodeName(name string) string {
	if _, err := netip.ParseAddr(name); err == nil {
		return name
	}
	// srun labels a line with the number of its task.
	if name != "" && strings.Trim(name, "0123456789") == "" {
		return "task " + cmp.Or(strings.TrimLeft(name, "0"), "0")
	}
	// Early in a boot a machine has no name, and it may or may not have a domain.
	name, _, _ = strings.Cut(name, ".")
	if name == "localhost" {
		return ""
	}
	return name
}
