package health

import (
	"fmt"

	"github.com/gputl/gputl/collector/gpu"
)

var registrationFor = &Setting{"registration_seconds", 600, "The fabric manager needs minutes on a large system."}

var fabricCheck = &check{
	name: "fabric", about: "The GPU has not joined the NVSwitch fabric, or the fabric is impaired.",
	settings: []*Setting{registrationFor},
	examine: func(e *Exam) {
		f := e.GPU.Readings.Fabric
		unhealthy := func(message string) Condition {
			return Condition{State: Unhealthy, Action: CheckDriver, Message: message}
		}
		switch f.State {
		case gpu.FabricCompleted:
			e.Pass("registration_failed", "not_registered")
		case gpu.FabricFailed:
			e.Pass("not_registered")
			c := unhealthy("Registration with the fabric manager has failed.")
			c.Reason = "registration_failed"
			e.Fail(c)
		case gpu.FabricNotStarted, gpu.FabricInProgress:
			wait := e.duration(registrationFor)
			c := unhealthy(fmt.Sprintf("Registration with the fabric manager is not complete after %s.", spoken(wait)))
			c.Reason, c.For = "not_registered", wait
			e.Fail(c)
			return // Until then, the summary says only that.
		}
		if f.Health != "" {
			e.judgeIf(f.Health == gpu.FabricUnhealthy, "fabric_unhealthy", func() Condition { return unhealthy("The driver says that the fabric is unhealthy.") })
			e.judgeIf(f.Health == gpu.FabricLimited, "fabric_limited", func() Condition {
				return Condition{Action: CheckDriver, Message: "The driver says that the fabric's capacity is limited."}
			})
		}
	},
}
