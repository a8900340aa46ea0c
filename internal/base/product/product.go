// Package product knows the names of things: what people call a GPU, and the programs that come with a desktop.
package product

import (
	"strings"
	"unicode"
)

// Is reports whether name stands for a model. Case and punctuation do not
// matter, but words must be whole: "RTX_5070ti" is an "NVIDIA GeForce RTX 5070
// Ti", while "A10" is no "A100", and "RTX 5070" is no "RTX 5070 Ti".
func Is(model, name string) bool {
	want, have := strings.Join(words(name), ""), words(model)
	for first := range have {
		rest, next := want, first
		for next < len(have) && strings.HasPrefix(rest, have[next]) {
			rest, next = rest[len(have[next]):], next+1
		}
		if rest == "" && next > first && (next == len(have) || have[next] != "ti" && have[next] != "super") {
			return true
		}
	}
	return false
}

// Same reports whether two names differ only in case and punctuation.
func Same(a, b string) bool { return strings.Join(words(a), "") == strings.Join(words(b), "") }

// IsName reports whether a name could stand for any model.
func IsName(name string) bool { return len(words(name)) > 0 }

func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}
