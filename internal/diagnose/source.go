package diagnose

import (
	"fmt"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/kernlog"
	"github.com/gputl/gputl/internal/base/smireport"
)

// A file is one input, with what was found in it.
type file struct {
	name    string
	sources []*source
	// otherLines counts the lines that are about something else, or in a form that is not known.
	otherLines int
}

// A source is the lines of one node in one file.
type source struct {
	file *file
	// node is "" for lines that name none.
	node     string
	selector *smireport.Selector
	// hasReport is true if the selector has something to say.
	hasReport bool
	// snapshot is set in place of that for a look at this machine.
	snapshot *gpu.Snapshot

	// log is being read, and logs are those that have events.
	log   *log
	logs  []*log
	tally kernlog.Tally

	// stray is the first line that speaks of a fault, and is in no known form.
	stray string
	// failure is the first line that says that the command could not be run on the node.
	failure string
}

// maxLogs bounds the logs that are kept apart. Any more are read as one.
const maxLogs = 16

// endLog begins another log, whose lines may be older than those before.
func (s *source) endLog() {
	l := s.log
	s.tally.Add(l.parser.Tally())
	if l.count > 0 && !l.added {
		s.logs, l.added = append(s.logs, l), true
	}
	if len(s.logs) < maxLogs {
		s.log = newLog()
	}
}

func (s *source) end() {
	s.endLog()
	found, err := new(smireport.Paste).Add(s.selector)
	s.hasReport = found || err != nil
}

func (s *source) driverLines() int { return s.tally.Understood + s.tally.Unknown + s.tally.Garbled }

// hasEvidence reports whether the source has anything of NVIDIA's, or says why its node has not.
func (s *source) hasEvidence() bool {
	return s.hasReport || s.snapshot != nil || s.driverLines() > 0 || s.failure != "" && s.node != ""
}

func (s *source) isEmpty() bool {
	return !s.hasEvidence() && len(s.logs) == 0 && s.stray == "" && s.tally.Refused == 0
}

// describe says what was read of a file. Its name is needed only among others.
func (f *file) describe(withName bool) string {
	hasReport, driverLines, hasBoot := false, 0, false
	for _, s := range f.sources {
		hasReport, hasBoot = hasReport || s.hasReport, hasBoot || len(s.logs) > 0
		driverLines += s.driverLines()
	}
	var found []string
	if hasReport {
		found = append(found, "output of nvidia-smi")
	}
	if driverLines > 0 {
		found = append(found, counted(driverLines, "log line", "log lines")+" about GPUs")
	} else if hasBoot {
		found = append(found, "a boot")
	}
	if found == nil {
		return fmt.Sprintf("%s: nothing in it was recognised, so it is no part of the verdict.", f.name)
	}
	note := "Read " + strings.Join(found, " and ")
	if withName {
		note = f.name + ": read " + strings.Join(found, " and ")
	}
	if f.otherLines > 0 {
		note += ", and passed over " + counted(f.otherLines, "other line", "other lines")
	}
	return note + "."
}
