// Package textfile reads text as people save it.
package textfile

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns r as UTF-8 with no byte order mark. It knows UTF-16, which
// is what PowerShell's ">" writes, with or without a mark. Other bytes pass as they are.
func NewReader(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(4) // An error comes again with the first read.
	utf16 := func(order unicode.Endianness) io.Reader {
		return transform.NewReader(buffered, unicode.UTF16(order, unicode.UseBOM).NewDecoder())
	}
	switch h := string(head) + "...."; {
	case h[:3] == "\xef\xbb\xbf":
		_, _ = buffered.Discard(3) // They are in the buffer.
	case h[:2] == "\xff\xfe", h[0] != 0 && h[1] == 0 && h[2] != 0 && h[3] == 0:
		return utf16(unicode.LittleEndian)
	case h[:2] == "\xfe\xff", h[0] == 0 && h[1] != 0 && h[2] == 0 && h[3] != 0:
		return utf16(unicode.BigEndian)
	}
	return buffered
}

// Read returns all of a small file, as NewReader gives it.
func Read(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = io.ReadAll(NewReader(bytes.NewReader(data)))
	}
	return string(data), err
}

var terminalCodes = regexp.MustCompile("\x1b(?:\\[[0-9;?]*[ -/]*[@-~]|\\][^\x07\x1b\n]*\x07)")

// StripTerminalCodes removes the colours and titles that the capture of a terminal has.
func StripTerminalCodes(text string) string {
	if !strings.Contains(text, "\x1b") {
		return text
	}
	return terminalCodes.ReplaceAllString(text, "")
}
