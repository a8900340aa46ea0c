package health

import "fmt"

// powerCheck's advice is in whatToInspect, in internal/render/text/nextstep.go.
var powerCheck = &check{
	name:     "power",
	about:    "The GPU draws much more power than its enforced limit allows.",
	settings: []*Setting{overdraw, overdrawFor, cleanUnderLoad},
	examine:  examinePower,
	faults:   []simulatedFault{{kind: "overdraw", reason: "over_limit"}},
}

var (
	overdraw = &Setting{
		Name:  "over_limit_ratio",
		Value: 1.15,
		Rationale: "The GPU must draw more than this many times its limit. " +
			"The limit bounds an average, and sound GPUs overshoot it by a few percent.",
	}
	overdrawFor = &Setting{
		Name:  "sustained_seconds",
		Value: 180,
		Rationale: "The high draw must last this long. " +
			"A peak lasts only seconds, and so does the overshoot after a limit is lowered.",
	}
)

func examinePower(e *Exam) {
	watts, hasWatts := e.GPU.Readings.PowerWatts.Get()
	limit, hasLimit := e.GPU.Readings.PowerLimitWatts.Get()
	if !hasWatts || !hasLimit {
		return
	}
	e.failIf(watts > limit*e.value(overdraw), "over_limit", func() Condition {
		return Condition{
			State:         Degraded,
			Action:        InspectHardware,
			Message:       fmt.Sprintf("The GPU draws %.0f W against a limit of %.0f W.", watts, limit),
			For:           e.duration(overdrawFor),
			LoadDependent: true,
		}
	})
}
