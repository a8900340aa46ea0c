package textfile

import (
	"bytes"
	"errors"
)

// ErrUnmarkedUTF16 is the error for text that [NewReader] could not know how to decode.
var ErrUnmarkedUTF16 = errors.New("the file has UTF-16 text with no byte order mark; save it as UTF-8")

// CheckEncoding returns [ErrUnmarkedUTF16] if text that came from [NewReader] is still UTF-16, wholly or in part.
// A parser that skips NUL bytes or unknown lines must call it, or it would misread such text in silence.
func CheckEncoding(text []byte) error {
	const (
		// In UTF-16, every other byte of ASCII text is NUL. Binary data hardly ever does that for this many bytes.
		enoughBytes = 16
		// A shorter text must do it from start to end, and have two characters at least.
		minBytes = 4
	)
	if len(text) < minBytes || bytes.IndexByte(text, 0) < 0 {
		return nil
	}
	run := 1
	for i := 1; i < len(text); i++ {
		alternates := text[i-1] == 0 && isASCIIText(text[i]) || isASCIIText(text[i-1]) && text[i] == 0
		if !alternates {
			run = 1
			continue
		}
		run++
		if run == min(enoughBytes, len(text)) {
			return ErrUnmarkedUTF16
		}
	}
	return nil
}

func isASCIIText(c byte) bool { return ' ' <= c && c <= '~' || c == '\t' || c == '\r' || c == '\n' }
