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
	problem := func(format string, args ...any) {
		c.Problem(fmt.Errorf("%s: %s", name, fmt.Sprintf(format, args...)))
	}
	err := in.scan(r, maxUnpacked)
	if err != nil {
		problem("%v", err)
	}
	in.endDocument()
	for _, s := range f.sources {
		s.end()
	}
	c.sources = append(c.sources, f.sources...)
	// A file that failed and gave nothing needs no note beside its problem.
	if err == nil || slices.ContainsFunc(f.sources, (*source).hasEvidence) {
		c.files = append(c.files, f)
	}

	if in.router.tooLarge {
		problem("it has over %d nodes or %d MiB of output of nvidia-smi, and the rest was not read",
			maxNodes, maxReportBytes>>20)
	}
	const maxLineMiB = kernlog.MaxLine >> 20
	switch {
	case in.cutEvidence:
		problem("a line about GPUs is over the limit of %d MiB, and its rest was not read", maxLineMiB)
	case in.lines.Cut > 0:
		c.notes.add("%s: lines over %d MiB (%d) were read only that far.", name, maxLineMiB, in.lines.Cut)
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

// binaryFormats names, by their first four bytes, the files that would otherwise seem to hold nothing.
var binaryFormats = map[string]string{
	"PK\x03\x04":       "zip",
	"\xfd7zX":          "xz",
	"\x28\xb5\x2f\xfd": "zstd",
	"BZh9":             "bzip2",
	"LPKS":             "binary journal",
}

const (
	gzipStart = "\x1f\x8b"
	// bufferBytes is how much is read from a file at a time.
	bufferBytes = 64 << 10
)

// scan reads a file to its end, and unpacks it if it is gzipped.
func (in *input) scan(r io.Reader, maxUnpacked int64) error {
	buffered := bufio.NewReaderSize(r, bufferBytes)
	head, _ := buffered.Peek(4) // An error comes again with the first read.
	if format := binaryFormats[string(head)]; format != "" {
		return fmt.Errorf("this is a %s file; turn it into text first", format)
	}
	if !bytes.HasPrefix(head, []byte(gzipStart)) {
		return in.scanText(buffered)
	}

	unpacked, err := gzip.NewReader(buffered)
	if err != nil {
		return fmt.Errorf("unpack: %w", err)
	}
	limited := &io.LimitedReader{R: unpacked, N: maxUnpacked + 1}
	err = in.scanText(limited)
	switch {
	case limited.N == 0:
		return fmt.Errorf("it unpacks to over %d MiB, and the rest was not read", maxUnpacked>>20)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the compressed file is cut short")
	}
	return err
}

// scanText hands on each line. Text that it cannot decode gives an error only at the end, so that the rest counts.
func (in *input) scanText(r io.Reader) error {
	defer in.lines.Flush(in.takeLine)
	text := textfile.NewReader(r)
	buffer := make([]byte, bufferBytes)
	var encodingErr error
	for {
		n, err := text.Read(buffer)
		if encodingErr == nil {
			encodingErr = textfile.CheckEncoding(buffer[:n])
		}
		in.lines.Feed(buffer[:n], in.takeLine)
		if errors.Is(err, io.EOF) {
			return encodingErr
		}
		if err != nil {
			return err
		}
	}
}

func (in *input) takeLine(line []byte) {
	line = bytes.TrimSuffix(line, []byte("\r"))
	// A terminal's capture has carriage returns within its lines, and an old Mac ends each line with one.
	if bytes.IndexByte(line, '\r') >= 0 {
		for part := range bytes.SplitSeq(line, []byte("\r")) {
			in.takeLine(part)
		}
		return
	}
	line = stripFormatting(line)
	if len(line) >= kernlog.MaxLine && kernlog.Mentions(line) {
		in.cutEvidence = true
	}
	if !in.takeDocumentLine(line) {
		in.router.route(kernlog.Entry{Text: line})
	}
}

// quoteMarks are those of e-mail and Markdown, as they are and as a web page has them.
var quoteMarks = regexp.MustCompile(`^(?: {0,3}(?:>|&gt;))+ ?`)

// stripFormatting takes quote marks, terminal codes and no-break spaces out of a line.
// It looks for single bytes first, since few lines have any of these.
func stripFormatting(line []byte) []byte {
	const escape, noBreakSpace = 0x1b, "\u00a0"
	content := bytes.TrimLeft(line, " ")
	if len(content) > 0 && (content[0] == '>' || content[0] == '&') {
		line = line[len(quoteMarks.Find(line)):]
	}
	if bytes.IndexByte(line, escape) < 0 && bytes.IndexByte(line, noBreakSpace[0]) < 0 {
		return line
	}
	text := textfile.StripTerminalCodes(string(line))
	return []byte(strings.ReplaceAll(text, noBreakSpace, " "))
}

// takeDocumentLine gathers the lines from a brace at the margin to the next, and reports whether this is one of them.
func (in *input) takeDocumentLine(line []byte) bool {
	if in.document == nil && string(line) != "{" {
		return false
	}
	isEnd := string(line) == "}"
	isIndented := bytes.HasPrefix(line, []byte(" ")) || bytes.HasPrefix(line, []byte("\t"))
	if in.document != nil && !isEnd && !isIndented {
		in.endDocument()
		return false
	}
	in.document = append(in.document, line...)
	in.document = append(in.document, '\n')
	if isEnd || len(in.document) > kernlog.MaxLine {
		in.endDocument()
	}
	return true
}

// endDocument hands on the entries of the gathered JSON, or its lines as they are if it holds none.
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
