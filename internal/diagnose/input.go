package diagnose

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/gputl/gputl/internal/kernlog"
	"github.com/gputl/gputl/internal/textfile"
)

// MaxUnpacked is the most that is read of a compressed input.
const MaxUnpacked = 4 << 30

// Read takes in one input: a report, a log, a bug report or a ticket, plain or gzipped.
func (c *Case) Read(name string, r io.Reader) { c.read(name, r, MaxUnpacked) }

func (c *Case) read(name string, r io.Reader, maxUnpacked int64) {
	in := &input{Case: c, log: newLog()}
	if err := in.scan(r, maxUnpacked); err != nil {
		c.Problem(fmt.Errorf("%s: %w", name, err))
	}
	in.endLog()
	if err := c.addReport(in.report.text.String()); err != nil {
		c.Problem(fmt.Errorf("%s: %w", name, err))
	}
	if in.report.overflowed {
		c.Problem(fmt.Errorf("%s: its reports are over %d MiB, and the rest was not read", name, maxReportBytes>>20))
	}
	if in.garbled > 0 {
		c.Problem(fmt.Errorf("%s: some Xid lines (%d) cannot be read; were they edited or wrapped?", name, in.garbled))
	}
	if in.refused > 0 {
		c.note("%s: Xid lines that the kernel did not write (%d) were passed over.", name, in.refused)
	}
	if in.lines.Cut > 0 {
		c.note("%s: lines over %d MiB (%d) were read only that far.", name, kernlog.MaxLine>>20, in.lines.Cut)
	}
}

// An input sorts the lines of one file into a report and logs.
type input struct {
	*Case
	lines  kernlog.Lines
	report reportText
	log    *log
	// These are the sums of the counts in kernlog.Parser.
	refused, garbled int
}

// packings are the starts of files that would otherwise seem to hold nothing.
var packings = map[string]string{"PK\x03\x04": "zip", "\xfd7zX": "xz", "\x28\xb5\x2f\xfd": "zstd", "BZh9": "bzip2", "LPKS": "binary journal"}

func (in *input) scan(r io.Reader, maxUnpacked int64) error {
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(4) // An error comes again with the first read.
	if packing := packings[string(head)]; packing != "" {
		return fmt.Errorf("this is a %s file; turn it into text first", packing)
	}
	r = buffered
	limited := &io.LimitedReader{N: maxUnpacked + 1}
	if bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		unpacked, err := gzip.NewReader(buffered)
		if err != nil {
			return fmt.Errorf("unpack: %w", err)
		}
		r, limited.R = limited, unpacked
	}
	r = textfile.NewReader(r)

	defer in.lines.Flush(in.line)
	for buffer := make([]byte, 256<<10); ; {
		n, err := r.Read(buffer)
		in.lines.Feed(buffer[:n], in.line)
		switch {
		case limited.N == 0:
			return fmt.Errorf("it unpacks to over %d MiB, and the rest was not read", maxUnpacked>>20)
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the compressed file is cut short")
		case err != nil:
			return err
		}
	}
}

// quoteMarks are those of e-mail and Markdown, as they are and as a web page has them.
var quoteMarks = regexp.MustCompile(`^(?: {0,3}(?:>|&gt;))+ ?`)

func (in *input) line(line []byte) {
	line = bytes.TrimSuffix(line, []byte("\r"))
	if bytes.IndexByte(line, '\r') >= 0 { // A terminal's capture, or line ends of the old Mac.
		for part := range bytes.SplitSeq(line, []byte("\r")) {
			in.line(part)
		}
		return
	}
	if start := bytes.TrimLeft(line, " "); len(start) > 0 && (start[0] == '>' || start[0] == '&') {
		line = line[len(quoteMarks.Find(line)):]
	}
	if bytes.IndexByte(line, 0x1b) >= 0 || bytes.IndexByte(line, 0xc2) >= 0 {
		line = []byte(strings.ReplaceAll(textfile.StripTerminalCodes(string(line)), "\u00a0", " "))
	}
	switch {
	case in.report.take(line):
	case startsAnotherLog(line):
		in.endLog()
	default:
		if e, stamp, ok := in.log.parser.Parse(line); ok {
			in.log.add(e)
			in.noteHost(stamp.Host)
		}
	}
}

var logHeading = regexp.MustCompile(`^ *(?:journalctl\b.*|/var/log/\S+):$`)

// startsAnotherLog knows the rules and headings between the logs of a bug report, which are in no order.
func startsAnotherLog(line []byte) bool {
	return bytes.HasPrefix(line, []byte("____________________")) || bytes.HasSuffix(line, []byte(":")) && logHeading.Match(line)
}

func (c *Case) noteHost(host string) {
	// Early in a boot a machine has no name, and it may or may not have a domain.
	host, _, _ = strings.Cut(host, ".")
	if host != "" && host != "localhost" && len(c.hosts) < maxNotes && !slices.Contains(c.hosts, host) {
		c.hosts = append(c.hosts, strings.Clone(host))
	}
}

// maxLogs bounds the logs that are kept apart. Any more are read as one.
const maxLogs = 16

func (in *input) endLog() {
	l := in.log
	in.sawDriver = in.sawDriver || l.parser.SawDriver
	in.refused += l.parser.Refused
	in.garbled += l.parser.Garbled
	in.dropped += l.events.Dropped
	l.parser.Refused, l.parser.Garbled, l.events.Dropped = 0, 0, 0
	if l.count > 0 && !l.added {
		in.logs, l.added = append(in.logs, l), true
	}
	if len(in.logs) < maxLogs {
		in.log = newLog()
	}
}
