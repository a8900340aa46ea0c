package policy

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"go.starlark.net/starlark"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/base/product"
	"github.com/gputl/gputl/internal/base/suggest"
)

// arguments are those of one call of a built-in function.
type arguments struct {
	function string
	args     starlark.Tuple
	kwargs   []starlark.Tuple
}

// unpack is starlark.UnpackArgs with better suggestions. A name that ends in ?? is optional, and may be None.
func (a arguments) unpack(pairs ...any) error {
	names := parameters(pairs)
	for _, named := range a.kwargs {
		if name := keyword(named); !slices.Contains(names, name) {
			return a.unexpected(name, names)
		}
	}
	return starlark.UnpackArgs(a.function, a.args, a.kwargs, pairs...)
}

// unpackSome is unpack for a function that takes any other keywords too, and returns those.
func (a arguments) unpackSome(pairs ...any) (others []starlark.Tuple, err error) {
	names, all := parameters(pairs), a.kwargs
	a.kwargs = nil
	for _, named := range all {
		if slices.Contains(names, keyword(named)) {
			a.kwargs = append(a.kwargs, named)
		} else {
			others = append(others, named)
		}
	}
	return others, a.unpack(pairs...)
}

func parameters(pairs []any) (names []string) {
	for pair := range slices.Chunk(pairs, 2) {
		names = append(names, strings.TrimRight(pair[0].(string), "?"))
	}
	return names
}

func keyword(named starlark.Tuple) string { return string(named[0].(starlark.String)) }

func (a arguments) unexpected(name string, known []string) error {
	return fmt.Errorf("%s: unexpected keyword argument %q%s", a.function, name, suggest.Hint(name, known))
}

func (a arguments) wrong(name string, err error) error {
	return fmt.Errorf("%s: for parameter %q: %w", a.function, name, err)
}

// An unpacker reads one argument.
type unpacker func(starlark.Value) error

func (u unpacker) Unpack(v starlark.Value) error { return u(v) }

func numberOf(v starlark.Value) (float64, error) {
	n, ok := starlark.AsFloat(v)
	switch {
	case !ok:
		return 0, fmt.Errorf("got %s, want a number", v.Type())
	case math.IsNaN(n) || math.IsInf(n, 0):
		return 0, fmt.Errorf("it cannot be %g", n)
	}
	return n, nil
}

func number(into *gpu.Value, low, high float64) unpacker {
	return func(v starlark.Value) error {
		n, err := numberOf(v)
		if *into = gpu.Some(n); err == nil && (n < low || n > high) {
			err = fmt.Errorf("it is from %.0f to %.0f, not %g", low, high, n)
		}
		return err
	}
}

func whole(into *gpu.Optional[int], low, high float64) unpacker {
	return func(v starlark.Value) error {
		var n gpu.Value
		err := number(&n, low, high)(v)
		if *into = gpu.Some(int(n.Or(0))); err == nil && n.Or(0) != math.Trunc(n.Or(0)) {
			err = fmt.Errorf("got %v, want a whole number", n)
		}
		return err
	}
}

func flag(into *gpu.Flag) unpacker {
	return func(v starlark.Value) error {
		b, ok := v.(starlark.Bool)
		if *into = gpu.Some(bool(b)); !ok {
			return fmt.Errorf("got %s, want True or False", v.Type())
		}
		return nil
	}
}

const maxDuration = 30 * 24 * time.Hour

func duration(into *time.Duration) unpacker {
	return func(v starlark.Value) (err error) {
		text, _ := starlark.AsString(v)
		if *into, err = time.ParseDuration(text); err != nil {
			var days model.Duration
			days, err = model.ParseDuration(text)
			*into = time.Duration(days)
		}
		if err != nil || *into < 0 || *into > maxDuration {
			return fmt.Errorf(`got %.40s, want a time such as "90s", "5m" or "2h", up to "30d"`, v.String())
		}
		return nil
	}
}

// oneOf reads one of a few words.
func oneOf[T ~string](into *T, choices []T) unpacker {
	return func(v starlark.Value) error {
		text, _ := starlark.AsString(v)
		if *into = T(text); slices.Contains(choices, *into) {
			return nil
		}
		var words []string
		for _, choice := range choices {
			words = append(words, string(choice))
		}
		return fmt.Errorf("it cannot be %.40s%s", v.String(), suggest.Hint(text, words))
	}
}

func action(into *health.Action) unpacker { return oneOf(into, health.Actions()) }

// listOf reads a list or a tuple.
func listOf[T any](into *[]T, item func(*T) unpacker) unpacker {
	return func(v starlark.Value) error {
		list, ok := v.(starlark.Sequence)
		if !ok || v.Type() == "dict" {
			return fmt.Errorf("got %s, want a list", v.Type())
		}
		*into = []T{}
		for element := range starlark.Elements(list) {
			var one T
			if err := item(&one)(element); err != nil {
				return err
			}
			*into = append(*into, one)
		}
		return nil
	}
}

func text(into *string) unpacker {
	return func(v starlark.Value) error { return starlark.UnpackArg(v, into) }
}

// models are names of products. With none, they stand for every GPU.
type models []string

func (m *models) Unpack(v starlark.Value) error {
	if err := listOf((*[]string)(m), text)(v); err != nil {
		return err
	}
	if len(*m) == 0 || slices.ContainsFunc(*m, func(name string) bool { return !product.IsName(name) }) {
		return errors.New("it is empty, or has an empty name; leave it out to mean every model")
	}
	return nil
}

func (m models) include(model string) bool {
	return m == nil || slices.ContainsFunc(m, func(name string) bool { return product.Is(model, name) })
}

// function reads a function that can be called with as many arguments as are named, or with fewer.
func function(into **starlark.Function, arguments ...string) unpacker {
	return func(v starlark.Value) error {
		f, ok := v.(*starlark.Function)
		if !ok {
			return fmt.Errorf("got %s, want a def or a lambda", v.Type())
		}
		required := 0
		for i := range positional(f) {
			if f.ParamDefault(i) == nil {
				required++
			}
		}
		if required > len(arguments) || positional(f) == 0 && !f.HasVarargs() {
			return fmt.Errorf("%s must take (%s)", f.Name(), strings.Join(arguments, ", "))
		}
		*into = f
		return nil
	}
}

func positional(f *starlark.Function) int {
	n := f.NumParams() - f.NumKwonlyParams()
	for _, has := range []bool{f.HasVarargs(), f.HasKwargs()} {
		if has {
			n--
		}
	}
	return n
}
