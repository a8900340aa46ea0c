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

	"github.com/gputl/gputl/internal/base/kernlog"
	"github.com/gputl/gputl/internal/base/textfile"
)

// MaxUnpacked is the most that is read of a compressed input.
const MaxUnpacked = 4 << 30

// Read takes in one input: a report, a log, a bug report or a ticket, plain or gzipped.
func (c *Case) Read(name string, r io.Reader) { c.read(name, r, MaxUnpacked) }

func (c *Case) read(name string, r io.Reader, maxUnpacked int64) {
	f := &file{name: name}
	in := &input{router: newRouter(f)}
	problem := func(format string, args ...any) { c.Problem(fmt.Errorf("%s: %s", name, fmt.Sprintf(format, args...))) }
	err := in.scan(r, maxUnpacked)
	if err != nil {
		problem("%v", err)
	}
	in.endDocument()
	for _, s := range f.sources {
		s.end()
	}
	c.sources = append(c.sources, f.sources...)
	if err == nil || slices.ContainsFunc(f.sources, (*source).hasEvidence) {
		c.files = append(c.files, f)
	}
	if in.router.tooLarge {
		problem("it has over %d nodes or %d MiB of output of nvidia-smi, and the rest was not read", maxNodes, maxReportBytes>>20)
	}
	switch {
	case in.cutEvidence:
		problem("a line about GPUs is over the limit of %d MiB, and its rest was not read", kernlog.MaxLine>>20)
	case in.lines.Cut > 0:
		c.notes.add("%s: lines over %d MiB (%d) were read only that far.", name, kernlog.MaxLine>>20, in.lines.Cut)
	}
}

// An input takes the packing, quoting and JSON off the lines of one file.
type input struct {
	router *router
	lines  kernlog.Lines
	// document is JSON that is spread over lines, as jq prints it, until its last line has come.
	document []byte
	// cutEvidence is true if a line that was too long spoke of GPUs.
	cutEvidence bool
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
	in.cutEvidence = in.cutEvidence || len(line) >= kernlog.MaxLine && kernlog.Mentions(line)
	if !in.takeDocumentLine(line) {
		in.router.route(kernlog.Entry{Text: line})
	}
}

// takeDocumentLine gathers the lines from a brace at the margin to the next.
func (in *input) takeDocumentLine(line []byte) bool {
	isEnd := string(line) == "}"
	switch {
	case in.document == nil && string(line) != "{":
		return false
	case in.document != nil && !isEnd && !bytes.HasPrefix(line, []byte(" ")) && !bytes.HasPrefix(line, []byte("\t")):
		in.endDocument()
		return false
	}
	in.document = append(append(in.document, line...), '\n')
	if isEnd || len(in.document) > kernlog.MaxLine {
		in.endDocument()
	}
	return true
}

func (in *input) endDocument() {
	document := in.document
	in.document = nil
	if entries := kernlog.Unpack(document); entries != nil {
		for _, entry := range entries {
			in.router.route(entry)
		}
		return
	}
	for line := range bytes.Lines(document) {
		in.router.route(kernlog.Entry{Text: bytes.TrimSuffix(line, []byte("\n"))})
	}
}
