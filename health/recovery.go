package health

import (
	"cmp"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

var recoveryCheck = &check{
	name: "recovery", about: "The driver itself asks for a reset or a reboot.",
	examine: func(e *Exam) {
		if asked := e.GPU.Readings.RecoveryAction; asked != "" {
			e.judgeIf(asked != gpu.RecoveryNone, "recovery_action", func() Condition {
				return Condition{State: Unhealthy, Action: actionFor(asked), Message: "The driver " + asksFor(asked) + "."}
			})
		}
	},
}

func asksForRecovery(r *gpu.Readings) bool {
	return r.RecoveryAction != "" && r.RecoveryAction != gpu.RecoveryNone
}

var recoveryActions = map[gpu.RecoveryAction]Action{
	gpu.RecoveryGPUReset: ResetGPU, gpu.RecoveryDrainP2P: ResetGPU, gpu.RecoveryDrainAndReset: ResetGPU, gpu.RecoveryBusReset: ResetGPU,
	gpu.RecoveryNodeReboot: RebootNode, gpu.RecoverySystemReboot: RebootNode,
}

func actionFor(asked gpu.RecoveryAction) Action { return cmp.Or(recoveryActions[asked], CheckDriver) }

func asksFor(asked gpu.RecoveryAction) string {
	return "asks for recovery: " + strings.ReplaceAll(string(asked), "_", " ")
}
