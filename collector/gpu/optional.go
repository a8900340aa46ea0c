package gpu

import (
	"encoding/json"
	"fmt"
)

// Optional holds a T or nothing. The zero Optional is absent.
type Optional[T any] struct {
	value   T
	present bool
}

// Value is a numeric reading that may be absent.
type Value = Optional[float64]

// Flag is a yes-or-no reading that may be absent.
type Flag = Optional[bool]

// Some returns an Optional that holds v.
func Some[T any](v T) Optional[T] { return Optional[T]{value: v, present: true} }

// Get returns the value, and whether there is one.
func (o Optional[T]) Get() (T, bool) { return o.value, o.present }

// Present reports whether there is a value.
func (o Optional[T]) Present() bool { return o.present }

// Or returns the value, or fallback if there is none.
func (o Optional[T]) Or(fallback T) T {
	if o.present {
		return o.value
	}
	return fallback
}

// String returns the value as text, or "" if there is none.
func (o Optional[T]) String() string {
	if !o.present {
		return ""
	}
	return fmt.Sprint(o.value)
}

// MarshalJSON writes the value, or null.
func (o Optional[T]) MarshalJSON() ([]byte, error) {
	if !o.present {
		return []byte("null"), nil
	}
	return json.Marshal(o.value)
}

// UnmarshalJSON reads a value, or null.
func (o *Optional[T]) UnmarshalJSON(data []byte) error {
	var v *T
	if err := json.Unmarshal(data, &v); err != nil {
		return err
	}
	*o = Optional[T]{}
	if v != nil {
		*o = Some(*v)
	}
	return nil
}
