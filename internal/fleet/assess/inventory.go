package assess

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/fleet/promquery"
)

// lookBack is how long before the range a GPU may have been last seen, and still be owned at its start.
const lookBack = 24 * time.Hour

const joulesPerKWh = 3.6e6

type samplesByUUID map[model.LabelValue]*model.Sample

// An inventory has one value of each kind for each GPU, over the whole range.
type inventory struct {
	// firstSeen and lastSeen are the times of steps, in seconds since 1970. lastSeen also has the GPU's model.
	firstSeen samplesByUUID
	lastSeen  samplesByUUID
	// seenBefore has the GPUs, with their models, that were seen within lookBack before the range.
	seenBefore samplesByUUID
	// exporterDown has the GPUs whose exporter is down at the end of the range.
	exporterDown samplesByUUID

	// countedJoules is the increase of the energy counter, and summedWatts the sum of the power at all steps.
	countedJoules samplesByUUID
	summedWatts   samplesByUUID
	peakWatts     samplesByUUID

	// simulated is empty unless a node was simulated.
	simulated samplesByUUID
}

// addInventory adds the hours for which each GPU was owned, and the energy that it took.
//
// A GPU is owned from when it is first seen until it is last seen. If its exporter is down at the end of the range, it
// is owned until then, because a GPU that cannot be scraped is still paid for.
func (a *assessment) addInventory(ctx context.Context) error {
	gpus, err := a.fetchInventory(ctx)
	if err != nil {
		return err
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if len(gpus.simulated) > 0 {
		a.report.note("This report includes simulated GPUs.")
	}
	for uuid, seen := range gpus.seenBefore {
		downThroughout := gpus.lastSeen[uuid] == nil && gpus.exporterDown[uuid] != nil
		if downThroughout {
			a.addOwned(a.modelRow(seen.Metric), 0, a.steps-1)
		}
	}
	for uuid, seen := range gpus.lastSeen {
		first := 0
		if gpus.seenBefore[uuid] == nil && gpus.firstSeen[uuid] != nil {
			first = a.stepOfValue(gpus.firstSeen[uuid])
		}
		last := a.steps - 1
		if gpus.exporterDown[uuid] == nil {
			last = a.stepOfValue(seen)
		}
		row := a.modelRow(seen.Metric)
		a.addOwned(row, first, last)
		accumulate(&row.EnergyKWh, a.energyKWh(gpus, uuid))
	}
	return nil
}

func (a *assessment) fetchInventory(ctx context.Context) (*inventory, error) {
	scope := a.client.Scope()
	info := scope.Select("gpu_info")
	lastStep := a.timeOf(a.steps - 1)
	// The subquery is half a step short, so that Prometheus 2 and 3 agree on its first step.
	subqueryLength := time.Duration(a.steps)*a.Step - a.Step/2
	atEachStep := fmt.Sprintf("[%s:%s]", promDuration(subqueryLength), promDuration(a.Step))
	timesSeen := fmt.Sprintf("(%s * time())%s", a.queries.seen, atEachStep)

	var gpus inventory
	queries := []struct {
		answer *samplesByUUID
		at     time.Time
		expr   string
	}{{
		answer: &gpus.firstSeen,
		at:     lastStep,
		expr:   fmt.Sprintf("min by (uuid) (min_over_time(%s))", timesSeen),
	}, {
		answer: &gpus.lastSeen,
		at:     lastStep,
		expr:   fmt.Sprintf("topk by (uuid) (1, max_over_time(%s))", timesSeen),
	}, {
		answer: &gpus.seenBefore,
		at:     a.Start,
		expr:   fmt.Sprintf("group by (uuid, model) (last_over_time(%s))", over(info, lookBack)),
	}, {
		answer: &gpus.exporterDown,
		at:     a.End,
		expr: fmt.Sprintf("group by (uuid) (last_over_time(%s) and on (job, instance) %s == 0)",
			over(info, a.length()+lookBack), scope.Select("up")),
	}, {
		answer: &gpus.countedJoules,
		at:     a.End,
		expr: fmt.Sprintf("sum by (uuid) (max by (uuid, instance, gpu) (increase(%s)))",
			over(scope.Select("gpu_energy_joules_total"), a.length())),
	}, {
		answer: &gpus.summedWatts,
		at:     lastStep,
		expr:   fmt.Sprintf("sum_over_time((%s and on (uuid) %s)%s)", a.queries.power, a.queries.seen, atEachStep),
	}, {
		answer: &gpus.peakWatts,
		at:     a.End,
		expr:   fmt.Sprintf("max by (uuid) (max_over_time(%s))", over(scope.Select("gpu_power_watts"), a.length())),
	}, {
		answer: &gpus.simulated,
		at:     a.End,
		expr:   fmt.Sprintf("count(last_over_time(%s))", over(scope.SimulatedNodes(), a.length())),
	}}
	for _, query := range queries {
		vector, err := promquery.Query[model.Vector](ctx, a.client, query.expr, query.at)
		if err != nil {
			return nil, err
		}
		samples := samplesByUUID{}
		for _, sample := range vector {
			samples[sample.Metric["uuid"]] = sample
		}
		*query.answer = samples
	}
	return &gpus, nil
}

// stepOfValue returns the step of the range that is nearest to a sample's value, which is in seconds since 1970.
func (a *assessment) stepOfValue(sample *model.Sample) int {
	at := time.UnixMilli(int64(sample.Value * 1e3))
	return clamp(a.stepAt(at), 0, a.steps-1)
}

// addOwned adds one GPU to a model's row, as owned from the first step to the last, both included.
func (a *assessment) addOwned(row *Row, first, last int) {
	row.GPUs++
	row.Owned += float64(last-first+1) * a.hoursPerStep
	for step := first; step <= last; step++ {
		a.report.Timeline[step].Owned++
	}
}

// energyKWh prefers a GPU's energy counter to its power, because the counter also covers gaps in the metrics.
// A counter that claims more than twice the GPU's peak power for the whole range has jumped, and is not believed.
func (a *assessment) energyKWh(gpus *inventory, uuid model.LabelValue) gpu.Value {
	if counted := gpus.countedJoules[uuid]; counted != nil {
		joules := float64(counted.Value)
		peak := gpus.peakWatts[uuid]
		plausible := peak == nil || joules <= 2*float64(peak.Value)*a.length().Seconds()
		if plausible {
			return gpu.Some(joules / joulesPerKWh)
		}
	}
	if summed := gpus.summedWatts[uuid]; summed != nil {
		return gpu.Some(a.kWhPerStep(float64(summed.Value)))
	}
	return gpu.Value{}
}
