package health

import "fmt"

var (
	overdraw    = &Setting{"over_limit_ratio", 1.15, "The limit bounds an average, and sound GPUs overshoot it by some percent."}
	overdrawFor = &Setting{"sustained_seconds", 180, "Peaks, and the moments after a limit is lowered, last seconds."}
)

var powerCheck = &check{
	name: "power", about: "The GPU draws well above its enforced limit.",
	settings: []*Setting{overdraw, overdrawFor, cleanUnderLoad},
	examine: func(e *Exam) {
		watts, ok := e.GPU.Readings.PowerWatts.Get()
		if limit, known := e.GPU.Readings.PowerLimitWatts.Get(); ok && known {
			e.judgeIf(watts > limit*e.value(overdraw), "over_limit", func() Condition {
				return Condition{For: e.duration(overdrawFor), LoadDependent: true, Message: fmt.Sprintf("The GPU draws %.0f W against a limit of %.0f W.", watts, limit)}
			})
		}
	},
}
