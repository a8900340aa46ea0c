// Package product recognises the names of GPU models, as people write them, and of the programs of a desktop.
package product

import (
	"strings"
	"unicode"
)

// Is reports whether name stands for a model. Case and punctuation do not
// matter, but words must be whole: "RTX_5070ti" is an "NVIDIA GeForce RTX 5070
// Ti", while "A10" is no "A100", and "RTX 5070" is no "RTX 5070 Ti".
func Is(model, name string) bool {
	wanted := joinedWords(name)
	if wanted == "" {
		return false
	}
	modelWords := words(model)
	for first := range modelWords {
		after, ok := cutWords(modelWords[first:], wanted)
		if !ok {
			continue
		}
		// These suffixes make another model.
		isVariant := len(after) > 0 && (after[0] == "ti" || after[0] == "super")
		if !isVariant {
			return true
		}
	}
	return false
}

// cutWords reports whether the first words of a list spell text, and returns the words after them.
func cutWords(list []string, text string) (after []string, ok bool) {
	for len(list) > 0 && strings.HasPrefix(text, list[0]) {
		text = text[len(list[0]):]
		list = list[1:]
	}
	return list, text == ""
}

// Same reports whether two names differ only in case and punctuation.
func Same(a, b string) bool { return joinedWords(a) == joinedWords(b) }

// IsName reports whether a name could stand for any model.
func IsName(name string) bool { return len(words(name)) > 0 }

// words returns the runs of letters and digits in text, in lower case.
func words(text string) []string {
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return strings.FieldsFunc(strings.ToLower(text), isSeparator)
}

func joinedWords(text string) string { return strings.Join(words(text), "") }
