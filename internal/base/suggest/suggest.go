// Package suggest finds what a misspelt word was meant to be.
package suggest

import (
	"fmt"
	"math"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	// maxListed is the most choices that a hint lists.
	maxListed = 16
	// maxWordBytes bounds the time that a comparison takes.
	maxWordBytes = 100
	// minPartBytes is the length from which a word may be the start or a part of a choice.
	minPartBytes = 4
)

// Hint returns the end of an error's sentence. That is "; did you mean x?" if a choice is close to word,
// or else a list of the choices if they are few, or else "".
func Hint(word string, choices []string) string {
	if best := Nearest(word, choices); best != "" {
		return fmt.Sprintf("; did you mean %s?", best)
	}
	if len(choices) == 0 || len(choices) > maxListed {
		return ""
	}
	return "; it can be " + strings.Join(choices, ", ")
}

// Nearest returns the choice of which word is a misspelling, the start or a part. It returns "" if there is none.
func Nearest(word string, choices []string) string {
	word = strings.ToLower(word)
	if len(word) > maxWordBytes {
		return ""
	}
	best := ""
	lowestCost := math.MaxInt
	for _, choice := range choices {
		cost, isClose := matchCost(word, strings.ToLower(choice))
		if isClose && cost < lowestCost {
			best = choice
			lowestCost = cost
		}
	}
	return best
}

// matchCost ranks a choice. A small misspelling costs least, then the start of the choice, and then a looser likeness.
func matchCost(word, choice string) (cost int, isClose bool) {
	const startCost, looseCost = 100, 10_000
	edits := levenshtein.ComputeDistance(word, choice)
	// Most names end in a unit, which is easily left out.
	editsToStart := levenshtein.ComputeDistance(word, choice[:min(len(word), len(choice))])
	mayBePart := len(word) >= minPartBytes
	switch {
	case edits <= max(1, (len(word)+2)/4):
		return edits, true
	case mayBePart && editsToStart <= len(word)/4:
		return startCost*(1+editsToStart) + edits, true
	case mayBePart && strings.Contains(choice, word), edits <= len(word)/2:
		return looseCost + edits, true
	}
	return 0, false
}

// IsSlip reports whether two words differ by two letters at most, or by one if b is short.
func IsSlip(a, b string) bool {
	return levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b)) <= min(2, len(b)/2)
}
