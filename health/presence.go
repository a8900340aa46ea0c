package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

var (
	hungFor   = &Setting{"hung_seconds", 30, "A busy driver can hold a call for seconds, but not for half a minute."}
	failedFor = &Setting{"failed_seconds", 5, "When a container loses its devices, one read may still reach some GPUs. The next reaches none."}
)

const presence = "presence"

// findingsLost is the reason of the node's finding after a corrupt state file. A reboot or Clear ends it.
const findingsLost = "findings_lost"

// presenceCheck alone also examines GPUs that are not up.
var presenceCheck = &check{
	name: presence, about: "The GPU is lost, hung, slow or missing, or there is no working driver.",
	settings: []*Setting{hungFor, failedFor},
	examine: func(e *Exam) {
		g := e.GPU
		lasted := e.Node.Time.Sub(g.StatusSince)
		othersAnswer := func() bool { return slices.ContainsFunc(e.Node.GPUs, func(other gpu.GPU) bool { return other.Up() }) }
		switch {
		case g.Up():
			examineAnswer(e)
		case g.Status == gpu.StatusLost:
			gone(e, "The GPU has fallen off the bus.")
		case g.Status == gpu.StatusMissing && g.Registration != nil:
			gone(e, "The GPU is registered, but the driver does not list it.")
		case g.Status == gpu.StatusMissing && g.HasUUID():
			gone(e, fmt.Sprintf("The GPU at %s was seen before, but the driver does not list it.", g.PCIBusID))
		case g.Status == gpu.StatusMissing:
			gone(e, fmt.Sprintf("A GPU is on the PCI bus at %s, but the driver does not list it.", g.PCIBusID))
		case g.Status == gpu.StatusHung && lasted >= e.duration(hungFor):
			gone(e, fmt.Sprintf("The GPU has not answered for %s.", spoken(lasted)))
		case g.Status == gpu.StatusFailed && (e.Node.Driver.Saved || lasted >= e.duration(failedFor) && othersAnswer()):
			gone(e, fmt.Sprintf("The driver gives only errors for this GPU (%s).", g.StatusDetail))
		case e.Node.DriverError != nil:
			e.Pass("no_answer")
			e.Fail(noDriver(e.Node.DriverError))
		case g.Status == gpu.StatusNoPermission:
			e.Pass("no_answer", "no_driver") // It is hidden from this container.
		default:
			e.Pass("no_driver")
			e.Fail(Condition{Reason: "no_answer", State: Unknown, Action: CheckDriver, Message: fmt.Sprintf("The GPU cannot be read (%s).", g.StatusDetail)})
		}
	},
}

// presenceReasons are those of a GPU, which has one at a time.
var presenceReasons = []string{"lost", "missing", "hung", "failed", "slow", "read_errors", "no_answer", "no_driver"}

// failOnly makes a condition the GPU's one finding of presence.
func failOnly(e *Exam, c Condition) {
	e.Pass(slices.DeleteFunc(slices.Clone(presenceReasons), func(reason string) bool { return reason == c.Reason })...)
	e.Fail(c)
}

// examineAnswer looks at a GPU that has given readings.
func examineAnswer(e *Exam) {
	switch g := e.GPU; {
	case g.Late != nil:
		message := fmt.Sprintf("A read of the GPU takes %s, so it has no metrics. If that is normal here, raise the read time-out.", spoken(g.Late.Took))
		failOnly(e, Condition{Reason: "slow", Action: CheckDriver, Message: message})
	case e.Node.Driver.Saved && g.Readings.FailedCalls == 1:
		failOnly(e, Condition{Reason: "read_errors", Action: InspectHardware, Message: "nvidia-smi shows an error in place of one reading."})
	case e.Node.Driver.Saved && g.Readings.FailedCalls > 0:
		failOnly(e, Condition{Reason: "read_errors", Action: ResetGPU, Message: "nvidia-smi shows errors in place of some readings."})
	default:
		e.Pass()
	}
}

// isOnlySlow reports whether a GPU that is over its time answered the read before, and may yet answer this one.
func (j *evaluator) isOnlySlow(g *gpu.GPU, now time.Time) bool {
	limit := seconds(j.rules.setting(presence, hungFor))
	return g.Status == gpu.StatusHung && g.Late != nil && g.Late.Took < limit && now.Sub(g.StatusSince) < limit
}

// gone reports the GPU's status as its one finding of presence.
func gone(e *Exam, message string) {
	c := Condition{Reason: string(e.GPU.Status), State: Unhealthy, Action: RebootNode, Message: message}
	if cause := e.record.causeOfNoStart(); cause != nil {
		c.Action = cause.Action
	}
	failOnly(e, c)
}

func noDriver(err *gpu.DriverError) Condition {
	return Condition{Reason: "no_driver", State: Unknown, Action: CheckDriver, Message: fmt.Sprintf("The driver cannot be used (%s).", err)}
}

// examineNode is the part of the check that is about no one GPU.
func examineNode(e *Exam) {
	err := e.Node.DriverError
	e.judgeIf(err != nil, "no_driver", func() Condition { return noDriver(err) })
	e.judgeIf(err == nil && len(e.Node.GPUs) == 0 && e.Node.Driver.Source != "", "no_gpus", func() Condition {
		return Condition{State: Unknown, Action: CheckDriver, Message: "The driver lists no GPU."}
	})
	if err == nil {
		has, want := shortfall(e)
		e.judgeIf(has < want, "too_few_gpus", func() Condition {
			return Condition{State: Unhealthy, Action: RebootNode, Message: fmt.Sprintf("The node has %d GPUs where policy expects %d.", has, want)}
		})
	}
}

// shortfall returns the counts of the first expectation that the node does not meet, or two zeros.
// A GPU that is down or withheld counts as there: it has a finding of its own, or is none of our business.
func shortfall(e *Exam) (has, want int) {
	expectations := e.evaluator.rules.Expectations
	for i := range expectations {
		x := &expectations[i]
		like, nameless, overridden := 0, len(e.Node.Withheld), false
		for k := range e.Node.GPUs {
			if model := e.Node.GPUs[k].Model; model == "" {
				nameless++
			} else if x.applies(model) {
				like++
				overridden = overridden || slices.ContainsFunc(expectations[i+1:], func(y Expectation) bool { return y.GPUs.Present() && y.applies(model) })
			}
		}
		if like > 0 && !overridden && like+nameless < x.GPUs.Or(0) {
			return like + nameless, x.GPUs.Or(0)
		}
	}
	return 0, 0
}

func notRead(message string) Finding {
	return Finding{Check: presence, State: Unknown, Action: CheckDriver, Reason: "not_read", Message: message}
}
