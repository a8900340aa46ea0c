//go:build linux && cgo

package nvidia

import (
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gputl/gputl/collector/gpu"
)

// A unit converts a number from one of NVML's units to the base unit.
type unit func(float64) float64

func plain(v float64) float64   { return v }
func percent(v float64) float64 { return v / 100 }
func milli(v float64) float64   { return v / 1e3 }
func nano(v float64) float64    { return v / 1e9 }
func kilo(v float64) float64    { return v * 1e3 }
func mega(v float64) float64    { return v * 1e6 }
func kibi(v float64) float64    { return v * (1 << 10) }
func mebi(v float64) float64    { return v * (1 << 20) }

type integer interface {
	~int | ~int32 | ~int64 | ~uint32 | ~uint64
}

// number converts the result of a call. A marker for "no value" becomes NaN,
// which the Sampler drops and counts.
func number[T integer](raw T, ret nvml.Return, u unit) gpu.Value {
	v := float64(raw)
	switch {
	case ret != nvml.SUCCESS:
		return gpu.Value{}
	case v == math.MaxUint32, v >= math.MaxInt64:
		return gpu.Some(math.NaN())
	}
	return gpu.Some(u(v))
}

// isOn turns a number into a flag. Anything but 0 and 1 is garbage, and must not raise an alarm.
func isOn(v gpu.Value) gpu.Flag {
	if n, ok := v.Get(); ok && (n == 0 || n == 1) {
		return gpu.Some(n == 1)
	}
	return gpu.Flag{}
}

// flag converts the result of a call that gives yes or no.
func flag(on bool, ret nvml.Return) gpu.Flag {
	if ret != nvml.SUCCESS {
		return gpu.Flag{}
	}
	return gpu.Some(on)
}
