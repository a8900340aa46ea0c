package health

import (
	"fmt"
	"regexp"

	"github.com/gputl/gputl/collector/gpu"
)

var (
	linksTrainFor = &Setting{"training_seconds", 600, "On an NVSwitch board no link is up until the fabric manager has started."}
	linkErrorRate = &Setting{"errors_per_minute", 60, "Links recover from a stray error unharmed. One a second is a bad contact."}
	linkErrorsFor = &Setting{"sustained_seconds", 120, "Errors come in a burst when a peer is reset."}
)

var nvlinkCheck = &check{
	name: "nvlink", about: "NVLinks are down that were up, or that like GPUs on the board have up, or their errors rise.",
	settings: []*Setting{linksTrainFor, linkErrorRate, linkErrorsFor, cleanUnderLoad},
	examine: func(e *Exam) {
		r := &e.GPU.Readings
		if r.MIGEnabled.Or(false) { // MIG turns the links off.
			e.Pass()
			return
		}
		if up, ok := linksUp(r); ok {
			examineLinks(e, up)
		}
		if errors := r.NVLink.Errors; errors != (gpu.LinkErrors{}) {
			rate := e.record.linkErrors.perMinute(e.Node.Time, errors.Replay.Or(0)+errors.Recovery.Or(0)+errors.CRC.Or(0)+errors.Symbol.Or(0))
			e.judgeIf(rate > 0 && rate >= e.value(linkErrorRate), "link_errors", func() Condition {
				return Condition{For: e.duration(linkErrorsFor), LoadDependent: true, Message: fmt.Sprintf("The NVLinks have %.0f errors a minute.", rate)}
			})
		}
	},
}

// A linkPhase is how far a GPU's links have come since the driver was found.
type linkPhase int

const (
	linksUnseen linkPhase = iota
	linksTraining
	linksTrained
)

func linksUp(r *gpu.Readings) (float64, bool) {
	active, ok := r.NVLink.Count(gpu.LinkActive).Get()
	return active + r.NVLink.Count(gpu.LinkSleeping).Or(0), ok
}

func examineLinks(e *Exam, up float64) {
	const reason = "links_down"
	r := &e.GPU.Readings
	if e.Node.Driver.Saved && !e.expected().NVLinks.Present() {
		examineSavedLinks(e, up)
		return
	}
	before := e.learn(&e.record.Baseline.NVLinks, up)
	// Bridged and unbridged cards may share a machine, but on a switch board all GPUs are wired alike.
	theirs, anyUp, switched := 0.0, up > 0, onSwitchBoard(r)
	e.peerGPUs(func(g *gpu.GPU) {
		n, _ := linksUp(&g.Readings)
		anyUp = anyUp || n > 0
		if switched || onSwitchBoard(&g.Readings) {
			theirs = max(theirs, n)
		}
	})
	expected, stated := e.expected().NVLinks.Get()
	if stated {
		before, theirs = float64(expected), 0
	}
	registering := r.Fabric.State == gpu.FabricNotStarted || r.Fabric.State == gpu.FabricInProgress
	if (registering || !anyUp) && e.record.links == linksUnseen {
		e.record.links = linksTraining
	}
	starting := e.record.links == linksTraining && e.Node.Time.Sub(e.evaluator.driverSince) < e.duration(linksTrainFor)

	c := Condition{Reason: reason, State: Unhealthy, Action: ResetGPU}
	switch {
	case up >= before && up >= theirs:
		if up > 0 && (!starting || up == float64(len(r.NVLink.Links))) {
			e.record.links = linksTrained
		}
		if stated || up == float64(len(r.NVLink.Links)) || e.seesAllGPUs() {
			e.Pass(reason)
		}
	case starting:
	case stated:
		c.Message = fmt.Sprintf("%.0f NVLinks are up, where policy expects %d.", up, expected)
		e.Fail(c)
	case up < before:
		c.Message = fmt.Sprintf("%.0f NVLinks are up, and %.0f were before.", up, before)
		e.Fail(c)
	default:
		c.Message = fmt.Sprintf("%.0f NVLinks are up, where like GPUs on the board have %.0f.", up, theirs)
		e.Fail(c)
	}
}

// baseboardModel matches the GPUs that are mounted on a board, where all are wired alike. A card's links depend on its bridges.
var baseboardModel = regexp.MustCompile(`SXM|HBM3|\b(H20|H200|H800|G?B[23]00)$`)

// examineSavedLinks looks at the output of "nvidia-smi nvlink -s", which has no past and may show only some GPUs or links.
func examineSavedLinks(e *Exam, up float64) {
	inactive := e.GPU.Readings.NVLink.Count(gpu.LinkInactive).Or(0)
	onBoard := onSwitchBoard(&e.GPU.Readings) || baseboardModel.MatchString(e.GPU.Model)
	peers, theirs := 0, 0.0
	e.peerGPUs(func(g *gpu.GPU) {
		if n, ok := linksUp(&g.Readings); ok {
			peers, theirs = peers+1, max(theirs, n)
		}
	})
	c := Condition{Reason: "links_down", Action: ResetGPU}
	switch {
	case inactive == 0:
		return
	case theirs > up && (onBoard || up > 0):
		c.Message = fmt.Sprintf("%.0f NVLinks are up, where other GPUs of this model have %.0f.", up, theirs)
		if onBoard {
			c.State = Unhealthy
		}
	case peers == 0 && up > 0 && onBoard, e.GPU.Model == "":
		c.Message = fmt.Sprintf("%.0f NVLinks are inactive and %.0f are up. Some boards leave links unused, so compare with the other GPUs.", inactive, up)
	default:
		return
	}
	e.Fail(c)
}

func onSwitchBoard(r *gpu.Readings) bool {
	return r.NVLink.SwitchLinks.Or(0) > 0 || r.Fabric.State != ""
}
