package health

import (
	"fmt"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

var (
	slowdownFor    = &Setting{"sustained_seconds", 60, "The flags also show for an instant when a sound GPU changes its clocks."}
	slowdownWindow = &Setting{"window_seconds", 600, "Long enough to catch a slowdown that comes and goes as the GPU cools."}
	slowdownShare  = &Setting{"unhealthy_seconds", 360, "A GPU that is slowed for most of the window holds back every job that it is part of."}
)

var throttleCheck = &check{
	name: "throttle", about: "Hardware slowdown, thermal slowdown or the power brake holds the clocks down.",
	settings: []*Setting{slowdownFor, slowdownWindow, slowdownShare, cleanUnderLoad},
	examine: func(e *Exam) {
		t, saved := &e.GPU.Readings.Throttled, e.Node.Driver.Saved
		if !t.HWSlowdown.Present() && !t.HWThermal.Present() && !t.HWPowerBrake.Present() && !t.SWThermal.Present() {
			return
		}
		const reason = "slowdown"
		causes, growth := slowdownCauses(t, saved), 0.0
		if causes != "" {
			growth = e.elapsed.Seconds()
		}
		span := e.duration(slowdownWindow)
		slowed := seconds(e.record.slowed.add(e.Node.Time, growth, span))
		mostly := !saved && slowed >= e.duration(slowdownShare)

		if causes == "" {
			// A gap between two slowdowns is no cure, but it does count towards clean time under load.
			if f := e.record.find(e.check, reason); f == nil || f.UnderLoad || !mostly {
				e.Pass()
			}
			return
		}
		c := Condition{Reason: reason, LoadDependent: true, Message: "The clocks are held down by " + causes + "."}
		if mostly {
			c.State, c.Message = Unhealthy, fmt.Sprintf("The clocks were held down by %s for %s of the last %s.", causes, spoken(slowed), spoken(span))
		} else if !saved {
			c.For = e.duration(slowdownFor)
		}
		e.Fail(c)
	},
}

func slowdownCauses(t *gpu.Throttle[gpu.Flag], hardwareOnly bool) string {
	var causes []string
	if t.HWPowerBrake.Or(false) {
		causes = append(causes, "the power brake")
	}
	if t.HWThermal.Or(false) {
		causes = append(causes, "hardware thermal slowdown")
	}
	if t.HWSlowdown.Or(false) && causes == nil { // It is set along with either of those.
		causes = append(causes, "hardware slowdown")
	}
	if t.SWThermal.Or(false) && !hardwareOnly {
		causes = append(causes, "software thermal slowdown")
	}
	return strings.Join(causes, " and ")
}
