// Package readings names each reading of the model once, for all that show it:
// the metrics, the JSON API and the reference page.
package readings

import (
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// A Family is one metric whose series can all be listed in advance. T is what it is read from.
type Family[T any] struct {
	// Name is that of the metric. It ends in _total if and only if the metric is a counter.
	Name, Help string
	Labels     []string
	Series     []Series[T]
	// oneOf is true if exactly one series is ever present, and its label is the reading.
	oneOf bool
}

// A Series is one number of a Family.
type Series[T any] struct {
	LabelValues []string
	Get         func(*T) gpu.Value
}

// Key is the family's name in the API and in policies.
func (f *Family[T]) Key() string {
	return strings.TrimSuffix(strings.TrimPrefix(f.Name, "gpu_"), "_total")
}

// Value returns the family's reading as JSON has it: nil if it is absent, a
// float64 if it has no labels, and otherwise a map with a level for each label.
func (f *Family[T]) Value(from *T) any {
	var root map[string]any
	present := false
	for _, s := range f.Series {
		var value any
		if v, ok := s.Get(from).Get(); ok {
			value, present = v, true
		} else if f.oneOf {
			continue
		}
		if len(f.Labels) == 0 {
			return value
		}
		root = nest(root, s.LabelValues, value)
	}
	if !present {
		return nil
	}
	return root
}

func nest(into map[string]any, path []string, value any) map[string]any {
	if into == nil {
		into = map[string]any{}
	}
	if len(path) > 1 {
		inner, _ := into[path[0]].(map[string]any)
		value = nest(inner, path[1:], value)
	}
	into[path[0]] = value
	return into
}

// A part is one labelled number of a struct S.
type part[S any] struct {
	label string
	get   func(S) gpu.Value
}

func one[T any](name, help string, get func(*T) gpu.Value) Family[T] {
	return Family[T]{Name: name, Help: help, Series: []Series[T]{{Get: get}}}
}

func flag[T any](name, help string, get func(*T) gpu.Flag) Family[T] {
	return one(name, help, func(t *T) gpu.Value { return number(get(t)) })
}

// by makes a family with a series for each part of a struct.
func by[T, S any](label string, parts []part[S], name, help string, get func(*T) S) Family[T] {
	f := Family[T]{Name: name, Help: help, Labels: []string{label}}
	for _, p := range parts {
		f.Series = append(f.Series, Series[T]{[]string{p.label}, func(t *T) gpu.Value { return p.get(get(t)) }})
	}
	return f
}

// oneOf makes a family whose label holds the reading, and whose value is 1.
func oneOf[T any, E ~string](label string, values []E, name, help string, get func(*T) E) Family[T] {
	var parts []part[E]
	for _, value := range values {
		parts = append(parts, part[E]{string(value), func(current E) gpu.Value {
			if current != value {
				return gpu.Value{}
			}
			return gpu.Some(1.0)
		}})
	}
	f := by(label, parts, name, help, get)
	f.oneOf = true
	return f
}

func number(f gpu.Flag) gpu.Value {
	switch on, ok := f.Get(); {
	case !ok:
		return gpu.Value{}
	case on:
		return gpu.Some(1.0)
	}
	return gpu.Some(0.0)
}
