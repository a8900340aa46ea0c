package gpu

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// bounds is the closed range of believable values.
type bounds struct{ low, high float64 }

func (b bounds) contain(value float64) bool { return value >= b.low && value <= b.high }

// countBounds holds for numbers with no range tag. It ends below 2^47, the
// lowest of the markers for "no value" that are known to leak out of drivers.
var countBounds = bounds{low: 0, high: 1e14}

// A sanitizer makes the value it is given safe to publish, and returns how many numbers it dropped.
type sanitizer func(reflect.Value) int

var (
	sanitizeReadings = newSanitizer(reflect.TypeFor[Readings](), countBounds)
	sanitizeDevice   = newSanitizer(reflect.TypeFor[Device](), countBounds)
	sanitizeDriver   = newSanitizer(reflect.TypeFor[Driver](), countBounds)
)

func (s sanitizer) apply(pointer any) int { return s(reflect.ValueOf(pointer).Elem()) }

// newSanitizer compiles the sanitizer for a type, or returns nil if it needs none.
// The sanitizer drops numbers that are out of bounds, repairs text that is not
// UTF-8, and copies slices, so that the result shares nothing with its Source.
func newSanitizer(t reflect.Type, b bounds) sanitizer {
	switch {
	case t == reflect.TypeFor[Value]():
		return func(v reflect.Value) int {
			reading := v.Addr().Interface().(*Value)
			if !reading.present || b.contain(reading.value) {
				return 0
			}
			*reading = Value{}
			return 1
		}
	case t == reflect.TypeFor[Optional[[]Process]]():
		list := newSanitizer(reflect.TypeFor[[]Process](), b)
		return func(v reflect.Value) int {
			processes := v.Addr().Interface().(*Optional[[]Process])
			return list.apply(&processes.value)
		}
	case t.Kind() == reflect.String:
		return func(v reflect.Value) int {
			v.SetString(strings.ToValidUTF8(v.String(), "\uFFFD"))
			return 0
		}
	case t.Kind() == reflect.Slice:
		return newSliceSanitizer(t, b)
	case t.Kind() == reflect.Struct:
		return newStructSanitizer(t, b)
	}
	return nil
}

func newSliceSanitizer(t reflect.Type, b bounds) sanitizer {
	element := newSanitizer(t.Elem(), b)
	return func(v reflect.Value) (dropped int) {
		if v.Len() == 0 {
			v.SetZero()
			return 0
		}
		clone := reflect.MakeSlice(t, v.Len(), v.Len())
		reflect.Copy(clone, v)
		v.Set(clone)
		if element == nil {
			return 0
		}
		for i := range v.Len() {
			dropped += element(v.Index(i))
		}
		return dropped
	}
}

func newStructSanitizer(t reflect.Type, b bounds) sanitizer {
	type field struct {
		index     int
		sanitizer sanitizer
	}
	var fields []field
	for i := range t.NumField() {
		f := t.Field(i)
		if !f.IsExported() {
			continue
		}
		fieldBounds := b
		if tag, ok := f.Tag.Lookup("range"); ok {
			if _, err := fmt.Sscanf(tag, "%g,%g", &fieldBounds.low, &fieldBounds.high); err != nil {
				panic(fmt.Sprintf("range tag of %s.%s: %v", t, f.Name, err))
			}
		}
		if s := newSanitizer(f.Type, fieldBounds); s != nil {
			fields = append(fields, field{index: i, sanitizer: s})
		}
	}
	if fields == nil {
		return nil
	}
	return func(v reflect.Value) (dropped int) {
		for _, f := range fields {
			dropped += f.sanitizer(v.Field(f.index))
		}
		return dropped
	}
}

// makePlausible drops what cannot be true, and returns how many values that was.
// It also drops repeated entries, each of which would fail a whole scrape.
func (r *Readings) makePlausible() int {
	dropped := sanitizeReadings.apply(r)
	dropped += r.Memory.dropExcess()
	dropped += r.BAR1.dropExcess()

	type processKey struct {
		pid      int
		instance Optional[int]
	}
	r.Processes.value = distinct(r.Processes.value, func(p Process) processKey {
		return processKey{pid: p.PID, instance: p.GPUInstance}
	})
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
