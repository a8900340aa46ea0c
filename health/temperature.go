package health

import (
	"fmt"
	"math"

	"github.com/gputl/gputl/collector/gpu"
)

var (
	nearShutdown = &Setting{"shutdown_margin_celsius", 3, "A GPU this close can switch itself off between two reads, and take the job with it."}
	siteLimit    = &Setting{"max_temperature_celsius", 0, "0 is none. Each GPU states its own limit, and no one number suits all models."}
)

var temperatureCheck = &check{
	name: "temperature", about: "The core or memory is at the GPU's own limit, or near shutdown.",
	settings: []*Setting{nearShutdown, siteLimit, cleanUnderLoad},
	examine: func(e *Exam) {
		r := &e.GPU.Readings
		absolute, margin := &r.TemperatureLimits, &r.MarginLimits
		if left, ok := degreesLeft(r, lower(absolute.Operating, absolute.Slowdown), higher(margin.Operating, margin.Slowdown)); ok {
			e.judgeIf(left <= 0, "too_hot", func() Condition {
				if left == 0 {
					return Condition{LoadDependent: true, Message: coreIs(r) + " at its limit."}
				}
				return Condition{LoadDependent: true, Message: fmt.Sprintf("%s %.0f °C past its limit.", coreIs(r), -left)}
			})
		}
		if left, ok := degreesLeft(r, absolute.Shutdown, margin.Shutdown); ok {
			e.judgeIf(left <= e.value(nearShutdown), "near_shutdown", func() Condition {
				c := Condition{State: Unhealthy, LoadDependent: true, Message: fmt.Sprintf("%s %.0f °C from shutting down.", coreIs(r), max(left, 0))}
				if e.Node.Driver.Saved { // One reading is too little to drain a node on.
					c.State = Degraded
				}
				return c
			})
		}
		if limit := e.value(siteLimit); limit == 0 || r.TemperatureCelsius.Present() {
			e.judgeIf(limit > 0 && r.TemperatureCelsius.Or(0) > limit, "above_site_limit", func() Condition {
				return Condition{LoadDependent: true, Message: fmt.Sprintf("%s above the %g °C that policy allows.", coreIs(r), limit)}
			})
		}
		celsius, ok := r.MemoryTemperatureCelsius.Get()
		if limit, known := absolute.MemoryOperating.Get(); ok && known {
			e.judgeIf(celsius >= limit, "memory_too_hot", func() Condition {
				return Condition{LoadDependent: true, Message: fmt.Sprintf("The memory is at %.0f °C, and its limit is %.0f °C.", celsius, limit)}
			})
		}
	},
}

// degreesLeft is the distance to a limit. Where a GPU states the limit both
// ways, the margin counts: it is what the GPU acts on, and it covers the memory too.
func degreesLeft(r *gpu.Readings, absolute, margin gpu.Value) (float64, bool) {
	if now, ok := r.TemperatureMarginCelsius.Get(); ok && margin.Present() {
		return now - margin.Or(0), true
	}
	now, ok := r.TemperatureCelsius.Get()
	return absolute.Or(0) - now, ok && absolute.Present()
}

func coreIs(r *gpu.Readings) string {
	if celsius, ok := r.TemperatureCelsius.Get(); ok {
		return fmt.Sprintf("The GPU is at %.0f °C, which is", celsius)
	}
	return "The GPU is"
}

func lower(a, b gpu.Value) gpu.Value {
	if a.Or(math.Inf(1)) <= b.Or(math.Inf(1)) {
		return a
	}
	return b
}

func higher(a, b gpu.Value) gpu.Value {
	if a.Or(math.Inf(-1)) >= b.Or(math.Inf(-1)) {
		return a
	}
	return b
}
