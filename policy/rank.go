package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.starlark.net/starlark"
)

const (
	maxRankParts = 16
	// maxRankTextBytes is how much of a string counts in a rank. It bounds what a child process sends its parent.
	maxRankTextBytes = 1024
)

// A rank orders the GPUs of a pool. Ranks are compared part by part.
type rank []rankPart

type rankPart struct {
	class  rankClass
	number float64
	text   string
	// isBool is true if the number stands for False or True.
	isBool bool
}

// A rankClass orders parts of different types, so that any two ranks can be compared.
type rankClass int

const (
	numberClass rankClass = iota
	stringClass
	noneClass
)

// rankOf converts what a pool's rank function has returned, and reports whether that is a rank.
func rankOf(v starlark.Value) (rank, bool) {
	values := []starlark.Value{v}
	if sequence, ok := v.(starlark.Sequence); ok {
		if sequence.Len() > maxRankParts {
			return nil, false
		}
		values = slices.Collect(starlark.Elements(sequence))
	}
	r := make(rank, len(values))
	for i, value := range values {
		part, ok := rankPartOf(value)
		if !ok {
			return nil, false
		}
		r[i] = part
	}
	return r, true
}

func rankPartOf(v starlark.Value) (rankPart, bool) {
	switch v := v.(type) {
	case starlark.NoneType:
		return rankPart{class: noneClass}, true
	case starlark.String:
		return rankPart{class: stringClass, text: string(v[:min(len(v), maxRankTextBytes)])}, true
	case starlark.Bool:
		return rankPart{class: numberClass, number: oneIf(bool(v)), isBool: true}, true
	}
	number, isNumber := starlark.AsFloat(v)
	return rankPart{class: numberClass, number: number}, isNumber && !math.IsNaN(number)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func (r rank) compare(other rank) int {
	return slices.CompareFunc(r, other, func(a, b rankPart) int {
		return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.number, b.number), strings.Compare(a.text, b.text))
	})
}

// String writes the rank as a policy would.
func (r rank) String() string {
	if len(r) == 1 {
		return r[0].String()
	}
	parts := make([]string, len(r))
	for i, part := range r {
		parts[i] = part.String()
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

func (p rankPart) String() string {
	size := math.Abs(p.number)
	switch {
	case p.class == noneClass:
		return "None"
	case p.class == stringClass:
		return fmt.Sprintf("%.40q", p.text)
	case p.isBool:
		return starlark.Bool(p.number != 0).String()
	case size >= 1e5 && size < 1e18:
		// A count of bytes or hertz is hard to read with an exponent.
		return strconv.FormatFloat(p.number, 'f', 0, 64)
	}
	return strconv.FormatFloat(p.number, 'g', 6, 64)
}
