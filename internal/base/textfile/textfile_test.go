package textfile_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/gputl/gputl/internal/base/textfile"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func utf16(text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	return Must(unicode.UTF16(order, mark).NewEncoder().String(text))
}

func TestByteOrderMarkSaysHowToDecode(t *testing.T) {
	for _, text := range []string{"", "1", "GPU 0: 71 °C 🔥\r\n", strings.Repeat("température\n", 1000)} {
		for name, saved := range map[string]string{
			"UTF-8":                 text,
			"UTF-8 with a mark":     "\ufeff" + text,
			"UTF-16, little-endian": "\xff\xfe" + utf16(text, unicode.LittleEndian, unicode.IgnoreBOM),
			"UTF-16, big-endian":    "\xfe\xff" + utf16(text, unicode.BigEndian, unicode.IgnoreBOM),
		} {
			Equal(t, name, Must(textfile.Read(WriteFile(t.TempDir(), "file", saved))), text)
			slow := textfile.NewReader(iotest.OneByteReader(strings.NewReader(saved)))
			Equal(t, name+", a byte at a time", string(Must(io.ReadAll(slow))), text)
		}
	}
}

func TestOtherBytesPassAsTheyAre(t *testing.T) {
	for _, text := range []string{"caf\xe9\n", "\xff", "\x00\x00\x00\x0011\n12\x00", "a\x00b\x00 and more", "1\x00"} {
		Equal(t, "text", Must(textfile.Read(WriteFile(t.TempDir(), "file", text))), text)
	}
}

func TestUTF16WithNoMarkIsRefused(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		for _, saved := range []string{
			utf16("11", order, unicode.IgnoreBOM),
			utf16("Name=gpu File=/dev/nvidia0\r\n", order, unicode.IgnoreBOM),
			utf16("# 显卡\nName=gpu\n", order, unicode.IgnoreBOM),
			"A line of UTF-8.\n" + utf16("PowerShell appended this.\r\n", order, unicode.IgnoreBOM),
		} {
			path := WriteFile(t.TempDir(), "file", saved)
			_, err := textfile.Read(path)
			ErrorContains(t, fmt.Sprintf("error for %q", saved), err, path, "UTF-16", "save it as UTF-8")
		}
	}
}
