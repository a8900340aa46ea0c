// Package suggest finds what a misspelt word was meant to be.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxListed is up to how many choices are all named when none is close.
const maxListed = 16

// Hint returns the end of an error's sentence: "; did you mean x?", or the choices if they are few, or "".
func Hint(word string, choices []string) string {
	if best := Nearest(word, choices); best != "" {
		return fmt.Sprintf("; did you mean %s?", best)
	}
	if len(choices) == 0 || len(choices) > maxListed {
		return ""
	}
	return "; it can be " + strings.Join(choices, ", ")
}

// Nearest returns the choice that word is a slip for, or the start or a part of. It is "" if none is.
func Nearest(word string, choices []string) (best string) {
	if word = strings.ToLower(word); len(word) > 100 {
		return ""
	}
	least := 1 << 30
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		whole := levenshtein.ComputeDistance(word, lower)
		// Most names end in a unit, which is easily left out.
		start := levenshtein.ComputeDistance(word, lower[:min(len(word), len(lower))])
		var cost int
		switch {
		case whole <= max(1, (len(word)+2)/4):
			cost = whole
		case len(word) >= 4 && start <= len(word)/4:
			cost = 100*(1+start) + whole
		case len(word) >= 4 && strings.Contains(lower, word), whole <= len(word)/2:
			cost = 1e4 + whole
		default:
			continue
		}
		if cost < least {
			best, least = choice, cost
		}
	}
	return best
}

// IsSlip reports whether two words differ by two letters at most, or by one if b is short.
func IsSlip(a, b string) bool {
	return levenshtein.ComputeDistance(strings.ToLower(a), strings.ToLower(b)) <= min(2, len(b)/2)
}
