// Package readings names each reading of the model once, for all that show it:
// the metrics, the JSON API and the reference page.
package readings

import (
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// A Family is one metric whose series can all be listed in advance. T is what it is read from.
type Family[T any] struct {
	// Name is the metric's name. It ends in _total if and only if the metric is a counter.
	Name, Help string
	Labels     []string
	Series     []Series[T]
	// isEnum is true if at most one series is present at a time, and its label is the reading.
	isEnum bool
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
	var byLabel map[string]any
	anyPresent := false
	for _, series := range f.Series {
		number, present := series.Get(from).Get()
		if !present && f.isEnum {
			continue
		}
		var value any
		if present {
			value = number
			anyPresent = true
		}
		if len(f.Labels) == 0 {
			return value
		}
		byLabel = setNested(byLabel, series.LabelValues, value)
	}
	if !anyPresent {
		return nil
	}
	return byLabel
}

// setNested stores a value under a path of keys, and makes the maps that are missing. It returns the outermost map.
func setNested(into map[string]any, path []string, value any) map[string]any {
	if into == nil {
		into = map[string]any{}
	}
	if len(path) > 1 {
		inner, _ := into[path[0]].(map[string]any)
		value = setNested(inner, path[1:], value)
	}
	into[path[0]] = value
	return into
}

// scalar makes a family with one series and no label of its own.
func scalar[T any](name, help string, get func(*T) gpu.Value) Family[T] {
	return Family[T]{Name: name, Help: help, Series: []Series[T]{{Get: get}}}
}

// flag makes a family whose one series is 1 or 0.
func flag[T any](name, help string, get func(*T) gpu.Flag) Family[T] {
	return scalar(name, help, func(from *T) gpu.Value { return flagValue(get(from)) })
}

// A labelValue is one value of a label, with the field of a struct S that it stands for.
type labelValue[S any] struct {
	name string
	get  func(S) gpu.Value
}

// labelled makes a family with a series for each value of a label. get returns the struct that holds their numbers.
func labelled[T, S any](name, help, label string, values []labelValue[S], get func(*T) S) Family[T] {
	f := Family[T]{Name: name, Help: help, Labels: []string{label}}
	for _, value := range values {
		f.Series = append(f.Series, Series[T]{
			LabelValues: []string{value.name},
			Get:         func(from *T) gpu.Value { return value.get(get(from)) },
		})
	}
	return f
}

// enum makes a family for a reading that is a word. The label holds the word, and the value is 1.
func enum[T any, E ~string](name, help, label string, words []E, get func(*T) E) Family[T] {
	var values []labelValue[E]
	for _, word := range words {
		oneIfCurrent := func(current E) gpu.Value {
			if current != word {
				return gpu.Value{}
			}
			return gpu.Some(1.0)
		}
		values = append(values, labelValue[E]{name: string(word), get: oneIfCurrent})
	}
	f := labelled(name, help, label, values, get)
	f.isEnum = true
	return f
}

func flagValue(f gpu.Flag) gpu.Value {
	on, known := f.Get()
	switch {
	case !known:
		return gpu.Value{}
	case on:
		return gpu.Some(1.0)
	}
	return gpu.Some(0.0)
}

func sameValue(v gpu.Value) gpu.Value { return v }
