package policy

import (
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/gputl/gputl/internal/base/suggest"
)

// arguments are those of one call of a built-in function.
type arguments struct {
	function string
	args     starlark.Tuple
	kwargs   []starlark.Tuple
}

// unpack is starlark.UnpackArgs with better suggestions. It takes pairs of a parameter's name and its destination.
// A parameter whose name ends in ?? is optional, and may be None.
func (a arguments) unpack(pairs ...any) error {
	names := parameterNames(pairs)
	for _, keyword := range a.kwargs {
		if name, _ := splitKeyword(keyword); !slices.Contains(names, name) {
			return a.unexpected(name, names)
		}
	}
	return starlark.UnpackArgs(a.function, a.args, a.kwargs, pairs...)
}

// unpackKnown is unpack for a function that takes any other keywords too. It returns those others.
func (a arguments) unpackKnown(pairs ...any) (others []starlark.Tuple, err error) {
	names := parameterNames(pairs)
	known := arguments{function: a.function, args: a.args}
	for _, keyword := range a.kwargs {
		if name, _ := splitKeyword(keyword); slices.Contains(names, name) {
			known.kwargs = append(known.kwargs, keyword)
		} else {
			others = append(others, keyword)
		}
	}
	return others, known.unpack(pairs...)
}

func parameterNames(pairs []any) []string {
	var names []string
	for pair := range slices.Chunk(pairs, 2) {
		names = append(names, strings.TrimRight(pair[0].(string), "?"))
	}
	return names
}

func splitKeyword(keyword starlark.Tuple) (name string, value starlark.Value) {
	return string(keyword[0].(starlark.String)), keyword[1]
}

func (a arguments) unexpected(name string, known []string) error {
	return fmt.Errorf("%s: unexpected keyword argument %q%s", a.function, name, suggest.Hint(name, known))
}

func (a arguments) wrong(name string, err error) error {
	return fmt.Errorf("%s: for parameter %q: %w", a.function, name, err)
}
