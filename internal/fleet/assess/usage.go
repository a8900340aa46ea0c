package assess

import (
	"context"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/gputl/gputl/collector/gpu"
)

// addUsage starts the queries for what the GPUs did at each step. The caller waits for the group.
func (a *assessment) addUsage(ctx context.Context, group *errgroup.Group) {
	a.forEachSample(ctx, group, a.queries.working, a.addWorking)
	a.forEachSample(ctx, group, a.queries.faulted, a.addFaulted)
	a.forEachSample(ctx, group, a.queries.parts, a.addPart)
	a.forEachSample(ctx, group, a.queries.ownersPower, a.addOwnerPower)
}

// addWorking counts every working GPU as free. Hours.deriveRemainders later takes away those that were not.
func (a *assessment) addWorking(labels model.Metric, step int, gpus float64) {
	a.modelRow(labels).Free += gpus * a.hoursPerStep
	a.report.Timeline[step].Free += gpus
}

func (a *assessment) addFaulted(labels model.Metric, step int, gpus float64) {
	a.modelRow(labels).Faulted += gpus * a.hoursPerStep
	a.report.Timeline[step].Faulted += gpus
}

func (a *assessment) addPart(labels model.Metric, step int, gpus float64) {
	part := labels[partLabel]
	hours := gpus * a.hoursPerStep
	a.modelRow(labels).addToPart(part, hours)
	a.report.Timeline[step].addToPart(part, gpus)
	if hasOwner := labels[noOwnerLabel] == ""; hasOwner {
		a.ownerRow(labels).addToPart(part, hours)
	}
}

func (h *Hours) addToPart(part model.LabelValue, amount float64) {
	switch part {
	case partUsed:
		h.Used += amount
	case partIdle:
		h.Idle += amount
	default:
		h.Unmeasured += amount
	}
}

func (a *assessment) addOwnerPower(labels model.Metric, _ int, watts float64) {
	accumulate(&a.ownerRow(labels).EnergyKWh, gpu.Some(a.kWhPerStep(watts)))
}

// A sampleFunc takes the value that a series has at one step.
type sampleFunc func(labels model.Metric, step int, value float64)

// forEachSample runs a query over the range, some steps at a time. It calls add, with a.mu held, for each sample that
// is above 0.
func (a *assessment) forEachSample(ctx context.Context, group *errgroup.Group, query string, add sampleFunc) {
	for first := 0; first < a.steps; first += a.stepsPerQuery {
		last := min(first+a.stepsPerQuery, a.steps) - 1
		group.Go(func() error {
			matrix, err := a.client.Range(ctx, query, a.timeOf(first), a.timeOf(last), a.Step)
			if err != nil {
				return err
			}
			a.addMatrix(matrix, add)
			return nil
		})
	}
}

func (a *assessment) addMatrix(matrix model.Matrix, add sampleFunc) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, series := range matrix {
		for _, sample := range series.Values {
			step := a.stepAt(sample.Timestamp.Time())
			inRange := step >= 0 && step < a.steps
			if inRange && sample.Value > 0 {
				add(series.Metric, step, float64(sample.Value))
			}
		}
	}
}
