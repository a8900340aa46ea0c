package diagnose

import (
	"fmt"
	"slices"
)

// maxNotes bounds the notes of one kind.
const maxNotes = 50

// notes is a bounded list of sentences with no repeats.
type notes struct {
	kept    []string
	dropped int
}

func (n *notes) add(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if slices.Contains(n.kept, note) {
		return
	}
	if len(n.kept) >= maxNotes {
		n.dropped++
		return
	}
	n.kept = append(n.kept, note)
}

func (n *notes) all() []string {
	if n.dropped == 0 {
		return n.kept
	}
	last := counted(n.dropped, "more note is", "more notes are") + " left out."
	return append(slices.Clip(n.kept), last)
}

// counted returns a number with the singular or the plural after it.
func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprint(n, " ", many)
}

// excerpt quotes the start of a line of the input.
func excerpt(line string) string {
	const maxRunes = 160
	if runes := []rune(line); len(runes) > maxRunes {
		line = string(runes[:maxRunes]) + "..."
	}
	return `"` + line + `"`
}
