package health

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

var (
	drainP2PDegradedAfter = &Setting{"drain_p2p_seconds", 60, "The driver asks this of sound GPUs for a moment, whenever it changes their NVLink bandwidth."}
	drainP2PUnhealthyFor  = &Setting{"drain_p2p_unhealthy_seconds", 600, "It ends when no program uses peer-to-peer, which new jobs would keep from happening."}
)

const recovery = "recovery"

var recoveryCheck = &check{
	name: recovery, about: "The driver itself asks for a reset, a reboot or another recovery.",
	settings: []*Setting{drainP2PDegradedAfter, drainP2PUnhealthyFor},
	examine: func(e *Exam) {
		const reason = "recovery_action"
		switch asked := e.GPU.Readings.RecoveryAction; asked {
		case "":
		case gpu.RecoveryNone:
			e.Pass(reason)
			// The driver logs no Xid 154 when it stops asking for what needs no reset.
			if !e.evaluator.review {
				e.evaluator.endRecoveryWithoutReset(e.record, func(f *finding) bool { return e.Node.Time.Sub(f.Event.Last) > readLag })
			}
		default:
			class := classOfRecovery(asked)
			c := Condition{Reason: reason, State: class.state, Action: class.action, Message: "The driver " + asksFor(asked) + "."}
			if asked == gpu.RecoveryDrainP2P && !e.Node.Driver.Saved {
				c.For = e.duration(drainP2PDegradedAfter)
				if f := e.record.find(recovery, reason); f != nil && e.Node.Time.Sub(f.Since) >= e.duration(drainP2PUnhealthyFor) {
					c.State = Unhealthy
				}
			}
			e.Fail(c)
		}
	},
}

var recoveryClasses = map[gpu.RecoveryAction]class{
	gpu.RecoveryGPUReset: reset, gpu.RecoveryDrainAndReset: reset, gpu.RecoveryBusReset: reset,
	gpu.RecoveryNodeReboot: reboot, gpu.RecoverySystemReboot: reboot,
	gpu.RecoveryDrainP2P: {state: Degraded, action: RestartApp, passing: true},
}

func classOfRecovery(asked gpu.RecoveryAction) class {
	return cmp.Or(recoveryClasses[asked], class{state: Unhealthy, action: CheckDriver})
}

// needsReset reports whether a recovery action lasts until a reset or a reboot, so that its end is proof of one.
// The driver drops the others when peer-to-peer traffic stops or nvidia-imex starts.
func needsReset(asked gpu.RecoveryAction) bool {
	return classOfRecovery(asked).action.Compare(ResetGPU) >= 0
}

func asksFor(asked gpu.RecoveryAction) string {
	words := "asks for recovery: " + strings.ReplaceAll(string(asked), "_", " ")
	switch asked {
	case gpu.RecoveryDrainP2P:
		return words + ". Let the programs that use peer-to-peer on this GPU end; it needs no reset"
	case gpu.RecoveryIMEXDomain:
		return words + ". Restart nvidia-imex; the GPU needs no reset"
	}
	return words
}

// endRecoveryWithoutReset ends the finding of an Xid 154 that asked for no reset, if over agrees.
func (j *evaluator) endRecoveryWithoutReset(r *record, over func(*finding) bool) {
	j.end(r, func(f *finding) bool { return f.isRecoveryWithoutReset() && over(f) })
}

func (f *finding) isRecoveryWithoutReset() bool {
	return f.Event != nil && f.Reason == "xid_154" && f.Action.Compare(ResetGPU) < 0
}

var recoveryChange = regexp.MustCompile(`(?:from0x([0-9a-fA-F]{1,2})\([^)]*\))?to0x([0-9a-fA-F]{1,2})`)

// recoveryIn returns the old and the new action in the text of an Xid 154, by their numbers. Either may be "".
func recoveryIn(detail string) (before, asked gpu.RecoveryAction) {
	// A line that was wrapped may have spaces anywhere.
	matches := recoveryChange.FindAllStringSubmatch(strings.Join(strings.Fields(detail), ""), -1)
	if matches == nil {
		return "", ""
	}
	last := matches[len(matches)-1] // The start of the text can be a process's name.
	return recoveryNumbered(last[1]), recoveryNumbered(last[2])
}

func recoveryNumbered(hex string) gpu.RecoveryAction {
	code, err := strconv.ParseUint(hex, 16, 8)
	if err != nil {
		return ""
	}
	return cmp.Or(gpu.RecoveryActionOf(int(code)), gpu.RecoveryOther)
}
