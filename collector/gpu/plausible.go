package gpu

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// bounds is the closed range of believable values.
type bounds struct{ low, high float64 }

// countBounds holds for numbers with no range tag. It ends below 2^47, the
// lowest of the markers for "no value" that are known to leak out of drivers.
var countBounds = bounds{0, 1e14}

// A screen makes the value it is given safe to publish, and returns how many numbers it dropped.
type screen func(reflect.Value) int

var (
	screenReadings = newScreen(reflect.TypeFor[Readings](), countBounds)
	screenDevice   = newScreen(reflect.TypeFor[Device](), countBounds)
	screenDriver   = newScreen(reflect.TypeFor[Driver](), countBounds)
)

func (s screen) apply(pointer any) int { return s(reflect.ValueOf(pointer).Elem()) }

// newScreen compiles the screen for a type, or returns nil if it needs none.
// The screen drops numbers that are out of bounds, repairs text that is not
// UTF-8, and copies slices, so that the result shares nothing with its Source.
func newScreen(t reflect.Type, b bounds) screen {
	switch {
	case t == reflect.TypeFor[Value]():
		return func(v reflect.Value) int {
			p := v.Addr().Interface().(*Value)
			if !p.present || p.value >= b.low && p.value <= b.high {
				return 0
			}
			*p = Value{}
			return 1
		}
	case t == reflect.TypeFor[Optional[[]Process]]():
		list := newScreen(reflect.TypeFor[[]Process](), b)
		return func(v reflect.Value) int { return list.apply(&v.Addr().Interface().(*Optional[[]Process]).value) }
	case t.Kind() == reflect.String:
		return func(v reflect.Value) int {
			v.SetString(strings.ToValidUTF8(v.String(), "\uFFFD"))
			return 0
		}
	case t.Kind() == reflect.Slice:
		return newSliceScreen(t, b)
	case t.Kind() == reflect.Struct:
		return newStructScreen(t, b)
	}
	return nil
}

func newSliceScreen(t reflect.Type, b bounds) screen {
	element := newScreen(t.Elem(), b)
	return func(v reflect.Value) (dropped int) {
		if v.Len() == 0 {
			v.SetZero()
			return 0
		}
		clone := reflect.MakeSlice(t, v.Len(), v.Len())
		reflect.Copy(clone, v)
		v.Set(clone)
		for i := 0; element != nil && i < v.Len(); i++ {
			dropped += element(v.Index(i))
		}
		return dropped
	}
}

func newStructScreen(t reflect.Type, b bounds) screen {
	type field struct {
		index  int
		screen screen
	}
	var fields []field
	for i := range t.NumField() {
		f, b := t.Field(i), b
		if !f.IsExported() {
			continue
		}
		if tag, ok := f.Tag.Lookup("range"); ok {
			if _, err := fmt.Sscanf(tag, "%g,%g", &b.low, &b.high); err != nil {
				panic(fmt.Sprintf("range tag of %s.%s: %v", t, f.Name, err))
			}
		}
		if s := newScreen(f.Type, b); s != nil {
			fields = append(fields, field{i, s})
		}
	}
	if fields == nil {
		return nil
	}
	return func(v reflect.Value) (dropped int) {
		for _, f := range fields {
			dropped += f.screen(v.Field(f.index))
		}
		return dropped
	}
}

// makePlausible drops what cannot be true, and returns how many values that was.
// It also drops repeated entries, each of which would fail a whole scrape.
func (r *Readings) makePlausible() int {
	dropped := screenReadings.apply(r) + r.Memory.dropExcess() + r.BAR1.dropExcess()

	type processKey struct {
		pid      int
		instance Optional[int]
	}
	r.Processes.value = distinct(r.Processes.value, func(p Process) processKey { return processKey{p.PID, p.GPUInstance} })
	r.MIGInstances = distinct(r.MIGInstances, func(m MIGInstance) int { return m.ID })
	for i := range r.MIGInstances {
		m := &r.MIGInstances[i]
		m.Devices = distinct(m.Devices, func(d MIGDevice) int { return d.ComputeInstance })
		dropped += m.Memory.dropExcess()
	}
	return dropped
}

// dropExcess drops the parts that are larger than the whole.
func (m *Memory) dropExcess() (dropped int) {
	for _, part := range [...]*Value{&m.UsedBytes, &m.FreeBytes, &m.ReservedBytes} {
		if m.TotalBytes.present && part.value > m.TotalBytes.value {
			*part = Value{}
			dropped++
		}
	}
	return dropped
}

// distinct keeps the first item for each key.
func distinct[T any, K comparable](items []T, key func(T) K) []T {
	if len(items) < 2 {
		return items
	}
	seen := make(map[K]bool, len(items))
	return slices.DeleteFunc(items, func(item T) bool {
		k := key(item)
		repeated := seen[k]
		seen[k] = true
		return repeated
	})
}
