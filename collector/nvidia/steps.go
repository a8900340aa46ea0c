//go:build linux && cgo

package nvidia

import (
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// scalar is the step for a call that gives one number.
func scalar[T integer](every time.Duration, symbol string, f func() (T, nvml.Return), u unit, into *gpu.Value) *step {
	return call(every, symbol, func() nvml.Return {
		v, ret := f()
		*into = number(v, ret, u)
		return ret
	})
}

// store is the step for a call whose result is kept as it is, or as zero on failure.
func store[T any](every time.Duration, symbol string, f func() (T, nvml.Return), into *T) *step {
	return call(every, symbol, func() nvml.Return {
		v, ret := f()
		if ret != nvml.SUCCESS {
			var zero T
			v = zero
		}
		*into = v
		return ret
	})
}

// named is the step for a call that gives one of a few values.
func named[K comparable, V any](
	every time.Duration, symbol string, f func() (K, nvml.Return), names map[K]V, into *V,
) *step {
	return store(every, symbol, func() (V, nvml.Return) {
		k, ret := f()
		return names[k], ret
	}, into)
}

var enableStates = map[nvml.EnableState]gpu.Flag{
	nvml.FEATURE_DISABLED: gpu.Some(false),
	nvml.FEATURE_ENABLED:  gpu.Some(true),
}

// enabled is the step for a call that gives on or off.
func enabled(every time.Duration, symbol string, f func() (nvml.EnableState, nvml.Return), into *gpu.Flag) *step {
	return named(every, symbol, f, enableStates, into)
}

// with binds a call's argument.
func with[A, T any](f func(A) (T, nvml.Return), a A) func() (T, nvml.Return) {
	return func() (T, nvml.Return) { return f(a) }
}

// first keeps the first of a call's two results.
func first[T, U any](f func() (T, U, nvml.Return)) func() (T, nvml.Return) {
	return func() (T, nvml.Return) {
		v, _, ret := f()
		return v, ret
	}
}
