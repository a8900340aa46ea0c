package smireport

import (
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// recoveryWords is searched in order. The wording of an action differs between drivers, but these words do not.
var recoveryWords = []struct {
	word   string
	action gpu.RecoveryAction
}{
	{word: "none", action: gpu.RecoveryNone},
	{word: "p2p", action: gpu.RecoveryDrainP2P},
	{word: "drain", action: gpu.RecoveryDrainAndReset},
	{word: "imex", action: gpu.RecoveryIMEXDomain},
	{word: "bus", action: gpu.RecoveryBusReset},
	{word: "system", action: gpu.RecoverySystemReboot},
	{word: "reboot", action: gpu.RecoveryNodeReboot},
	{word: "reset", action: gpu.RecoveryGPUReset},
}

func recoveryOf(g *node) gpu.RecoveryAction {
	said := strings.ToLower(g.text("gpu_recovery_action"))
	for _, w := range recoveryWords {
		if strings.Contains(said, w.word) {
			return w.action
		}
	}
	// Older drivers have two flags in place of the action.
	status := g.child("gpu_reset_status")
	resetRequired := status.flag("reset_required")
	switch {
	case resetRequired.Or(false):
		return gpu.RecoveryGPUReset
	case status.flag("drain_and_reset_recommended").Or(false):
		return gpu.RecoveryDrainAndReset
	case resetRequired.Present():
		return gpu.RecoveryNone
	}
	return ""
}

func asksForRecovery(action gpu.RecoveryAction) bool {
	return action != "" && action != gpu.RecoveryNone
}
