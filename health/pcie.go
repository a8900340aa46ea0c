package health

import (
	"fmt"

	"github.com/gputl/gputl/collector/gpu"
)

var (
	pcieLoad    = &Setting{"full_load_ratio", 0.8, "Under light load a GPU slows its link on purpose."}
	pcieSlowFor = &Setting{"sustained_seconds", 120, "A link takes a moment to speed up, and replays come in bursts when it does."}
	replayRate  = &Setting{"replays_per_minute", 100, "Sound links gather tens of replays in months."}
)

var pcieCheck = &check{
	name: "pcie", about: "The link to the host is slow under load, has lost lanes, or replays often.",
	settings: []*Setting{pcieLoad, pcieSlowFor, replayRate, cleanUnderLoad},
	examine: func(e *Exam) {
		r := &e.GPU.Readings
		generation, ok := r.PCIe.Generation.Get()
		best, known := r.PCIe.MaxGeneration.Get()
		slow := ok && known && generation < best
		// Video playback keeps a desktop GPU busy in a low power state.
		busy := load(r) >= e.value(pcieLoad) && r.PerformanceState.Or(0) <= 2
		switch {
		case slow && busy:
			e.Fail(Condition{
				Reason: "slow_link", For: e.duration(pcieSlowFor), LoadDependent: true,
				Message: fmt.Sprintf("Under load the PCIe link runs at Gen%.0f, where GPU and slot can do Gen%.0f.", generation, best),
			})
		case slow:
			e.record.notHolding(e.check, "slow_link")
		case ok && known:
			e.Pass("slow_link")
		}

		// Some GPUs also shed lanes while they save power.
		if width, ok := r.PCIe.Width.Get(); ok {
			examineWidth(e, width, slow && !busy)
		}
		if replays, ok := r.PCIe.Replays.Get(); ok {
			rate := e.record.replays.perMinute(e.Node.Time, replays)
			e.judgeIf(rate > 0 && rate >= e.value(replayRate), "replays", func() Condition {
				return Condition{For: e.duration(pcieSlowFor), LoadDependent: true, Message: fmt.Sprintf("The PCIe link replays %.0f packets a minute.", rate)}
			})
		}
	},
}

func examineWidth(e *Exam, width float64, savingPower bool) {
	const reason = "narrow_link"
	before := e.learn(&e.record.Baseline.PCIeWidth, width)
	// Where many are as narrow, that is how the machine was built.
	wider, same, theirs := 0, 1, 0.0
	e.peerGPUs(func(g *gpu.GPU) {
		if w, ok := g.Readings.PCIe.Width.Get(); ok && w > width {
			wider, theirs = wider+1, max(theirs, w)
		} else if ok {
			same++
		}
	})
	oddOneOut := wider > same && width < e.GPU.Readings.PCIe.MaxWidth.Or(theirs)
	expected, stated := e.expected().PCIeWidth.Get()
	switch {
	case stated && width >= float64(expected):
		e.Pass(reason)
	case !stated && width >= before && !oddOneOut:
		if width >= e.GPU.Readings.PCIe.MaxWidth.Or(theirs) || e.seesAllGPUs() {
			e.Pass(reason)
		}
	case savingPower:
	case stated:
		e.Fail(Condition{Reason: reason, Message: fmt.Sprintf("The PCIe link is x%.0f, where policy expects x%d.", width, expected)})
	case width < before:
		e.Fail(Condition{Reason: reason, Message: fmt.Sprintf("The PCIe link is x%.0f, and was x%.0f before.", width, before)})
	default:
		e.Fail(Condition{Reason: reason, Message: fmt.Sprintf("The PCIe link is x%.0f, where like GPUs have x%.0f.", width, theirs)})
	}
}
