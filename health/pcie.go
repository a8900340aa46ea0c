package health

import "fmt"

// pcieCheck's advice is in whatToInspect, in internal/render/text/nextstep.go.
var pcieCheck = &check{
	name:     "pcie",
	about:    "The PCIe link to the host is slow under load, has lost lanes, or often has to send packets again.",
	settings: []*Setting{pcieLoad, pcieSlowFor, replayRate, cleanUnderLoad},
	examine:  examinePCIe,
	faults: []simulatedFault{
		{kind: "pcie_slow", reason: "slow_link"},
		{kind: "pcie_narrow", reason: "narrow_link"},
		{kind: "pcie_replays", reason: "replays"},
	},
}

var (
	pcieLoad = &Setting{
		Name:      "full_load_ratio",
		Value:     0.8,
		Rationale: "A slow link counts only from this load up. Under a light load, a GPU slows its link on purpose.",
	}
	pcieSlowFor = &Setting{
		Name:  "sustained_seconds",
		Value: 120,
		Rationale: "A slow link or a high rate of replays must last this long. " +
			"A link takes a moment to speed up, and replays come in bursts when it does.",
	}
	replayRate = &Setting{
		Name:      "replays_per_minute",
		Value:     100,
		Rationale: "This many replays a minute are too many. A sound link has tens of replays in months.",
	}
)

// slowestBusyPState is the slowest performance state in which a GPU counts as busy.
// Video playback keeps a desktop GPU's utilisation high in a state that saves power.
const slowestBusyPState = 2

func examinePCIe(e *Exam) {
	readings := &e.GPU.Readings
	generation, hasGeneration := readings.PCIe.Generation.Get()
	maxGeneration, hasMaxGeneration := readings.PCIe.MaxGeneration.Get()
	known := hasGeneration && hasMaxGeneration
	slow := known && generation < maxGeneration
	busy := load(readings) >= e.value(pcieLoad) && readings.PerformanceState.Or(0) <= slowestBusyPState
	savingPower := slow && !busy

	switch {
	case savingPower:
		e.record.notHolding(e.check, "slow_link")
	case slow:
		e.Fail(Condition{
			Reason: "slow_link",
			State:  Degraded,
			Action: InspectHardware,
			Message: fmt.Sprintf("Under load the PCIe link runs at Gen%.0f, where GPU and slot can do Gen%.0f.",
				generation, maxGeneration),
			For:           e.duration(pcieSlowFor),
			LoadDependent: true,
		})
	case known:
		e.Pass("slow_link")
	}
	examinePCIeWidth(e, savingPower)
	examinePCIeReplays(e)
}

// examinePCIeWidth compares the link's lanes with what a policy expects.
// With no such policy, it compares them with the most that the link has had, and with the peer GPUs.
func examinePCIeWidth(e *Exam, savingPower bool) {
	const reason = "narrow_link"
	link := &e.GPU.Readings.PCIe
	width, known := link.Width.Get()
	if !known {
		return
	}
	baseline := e.raiseBaseline(&e.record.Baseline.PCIeWidth, width)
	peerWidth, mostAreWider := widerPeers(e, width)
	atFullWidth := width >= link.MaxWidth.Or(peerWidth)
	expected, hasExpectation := e.expected().PCIeWidth.Get()

	// Where half of the GPUs or more are as narrow, that is how the machine was built.
	narrow := width < baseline || (mostAreWider && !atFullWidth)
	if hasExpectation {
		narrow = width < float64(expected)
	}
	if !narrow {
		// A peer that cannot be read may be wider.
		if hasExpectation || atFullWidth || e.seesAllGPUs() {
			e.Pass(reason)
		}
		return
	}
	if savingPower {
		// Some GPUs shed lanes as well as speed while they save power.
		return
	}
	c := Condition{Reason: reason, State: Degraded, Action: InspectHardware}
	switch {
	case hasExpectation:
		c.Message = fmt.Sprintf("The PCIe link is x%.0f, where policy expects x%d.", width, expected)
	case width < baseline:
		c.Message = fmt.Sprintf("The PCIe link is x%.0f, and was x%.0f before.", width, baseline)
	default:
		c.Message = fmt.Sprintf("The PCIe link is x%.0f, where other GPUs of this model have x%.0f.", width, peerWidth)
	}
	e.Fail(c)
}

// widerPeers returns the widest link of the peer GPUs that is wider than width, or 0 if none is.
// It also reports whether those peers are the majority, with the examined GPU counted among the rest.
func widerPeers(e *Exam, width float64) (widest float64, mostAreWider bool) {
	wider := 0
	notWider := 1
	for peer := range e.peerGPUs {
		peerWidth, known := peer.Readings.PCIe.Width.Get()
		if !known {
			continue
		}
		if peerWidth > width {
			wider++
			widest = max(widest, peerWidth)
		} else {
			notWider++
		}
	}
	return widest, wider > notWider
}

func examinePCIeReplays(e *Exam) {
	replays, known := e.GPU.Readings.PCIe.Replays.Get()
	if !known {
		return
	}
	rate := e.record.replays.perMinute(e.Node.Time, replays)
	tooMany := rate > 0 && rate >= e.value(replayRate)
	e.failIf(tooMany, "replays", func() Condition {
		return Condition{
			State:         Degraded,
			Action:        InspectHardware,
			Message:       fmt.Sprintf("The PCIe link replays %.0f packets a minute.", rate),
			For:           e.duration(pcieSlowFor),
			LoadDependent: true,
		}
	})
}
