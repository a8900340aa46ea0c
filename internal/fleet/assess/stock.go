package assess

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/model"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/fleet/promquery"
)

func promDuration(d time.Duration) string {
	return strconv.FormatInt(max(d.Milliseconds(), 1), 10) + "ms"
}

// survey returns how many GPUs there were, and their scrapeInterval.
func survey(ctx context.Context, c *promquery.Client, r Request) (gpus int, interval time.Duration, err error) {
	if interval, err = scrapeInterval(ctx, c, r); err != nil {
		return 0, 0, err
	}
	query := fmt.Sprintf("count(group by (uuid) (last_over_time(%s[%s])))", c.Select("gpu_info"), promDuration(r.End.Sub(r.Start)))
	count, err := promquery.Query[model.Vector](ctx, c, query, r.End)
	for _, s := range count {
		gpus = int(s.Value)
	}
	return max(gpus, 1), interval, err
}

// scrapeInterval returns the longest of the jobs' intervals, each taken from one of its GPUs. A longer time with no sample is a gap.
func scrapeInterval(ctx context.Context, c *promquery.Client, r Request) (longest time.Duration, err error) {
	span := "[" + promDuration(r.End.Sub(r.Start)) + "]"
	gpus, err := promquery.Query[model.Vector](ctx, c, fmt.Sprintf("topk by (job) (1, count_over_time(%s%s))", c.Select("gpu_info", `gpu=~"0|1"`), span), r.End)
	if err != nil {
		return 0, err
	}
	for _, g := range gpus {
		selector := c.Select("gpu_info", "uuid="+strconv.Quote(string(g.Metric["uuid"])), "job="+strconv.Quote(string(g.Metric["job"])))
		matrix, err := promquery.Query[model.Matrix](ctx, c, selector+span, r.End)
		if err != nil {
			return 0, err
		}
		var gaps []time.Duration
		for _, series := range matrix {
			for i := 1; i < len(series.Values); i++ {
				gaps = append(gaps, series.Values[i].Timestamp.Sub(series.Values[i-1].Timestamp))
			}
		}
		if slices.Sort(gaps); len(gaps) > 0 {
			longest = max(longest, gaps[len(gaps)/2])
		}
	}
	if longest == 0 {
		return 0, fmt.Errorf("%s has under two scrapes of gputld in that time; check its targets, --range, --tenant and --match", c)
	}
	return longest, nil
}

// beginning returns the start of the range, or a time just before the first sample if that is later. Else all that
// a young Prometheus has could fall between two steps.
func beginning(ctx context.Context, c *promquery.Client, r Request) (time.Time, error) {
	hasAny := func(from, to time.Time) (bool, error) {
		query := fmt.Sprintf("count(last_over_time(%s[%s]))", c.Select("gpu_info"), promDuration(to.Sub(from)))
		count, err := promquery.Query[model.Vector](ctx, c, query, to)
		return len(count) > 0, err
	}
	if older, err := hasAny(r.Start.Add(-lookBack), r.Start); older || err != nil {
		return r.Start, err
	}
	empty, begun := r.Start, r.End
	for begun.Sub(empty) > max(2*time.Second, r.End.Sub(begun)/mostSteps) {
		middle := empty.Add((begun.Sub(empty) / 2).Truncate(time.Second))
		found, err := hasAny(empty, middle)
		switch {
		case err != nil:
			return r.Start, err
		case found:
			begun = middle
		default:
			empty = middle
		}
	}
	return empty, nil
}

// lookBack is how long before the range a GPU may have been last seen, and still be owned at its start.
const lookBack = 24 * time.Hour

// takeStock finds when each GPU was owned, and the energy that it took. A GPU is owned from when it is first seen. That
// ends when it is last seen, unless its exporter is then down: a GPU that is merely out of sight is still paid for.
func (a *assessment) takeStock(ctx context.Context) error {
	c, length := a.client, a.End.Sub(a.Start)
	span, day := "["+promDuration(length)+"]", "["+promDuration(lookBack)+"]"
	// Half a step less, so that Prometheus 2 and 3 agree on where it begins.
	sampled := fmt.Sprintf("[%s:%s]", promDuration(time.Duration(a.steps)*a.Step-a.Step/2), promDuration(a.Step))
	last, info := a.timeOf(a.steps-1), c.Select("gpu_info")
	var failure error
	ask := func(at time.Time, format string, args ...any) map[model.LabelValue]*model.Sample {
		byUUID := map[model.LabelValue]*model.Sample{}
		if failure == nil {
			var vector model.Vector
			vector, failure = promquery.Query[model.Vector](ctx, c, fmt.Sprintf(format, args...), at)
			for _, s := range vector {
				byUUID[s.Metric["uuid"]] = s
			}
		}
		return byUUID
	}
	when := fmt.Sprintf("(%s * time())%s", a.seen, sampled)
	from, until := ask(last, "min by (uuid) (min_over_time(%s))", when), ask(last, "topk by (uuid) (1, max_over_time(%s))", when)
	before := ask(a.Start, "group by (uuid, model) (last_over_time(%s%s))", info, day)
	dark := ask(a.End, "group by (uuid) (last_over_time(%s[%s]) and on (job, instance) %s == 0)", info, promDuration(length+lookBack), c.Select("up"))
	counted := ask(a.End, "sum by (uuid) (max by (uuid, instance, gpu) (increase(%s%s)))", c.Select("gpu_energy_joules_total"), span)
	drawn := ask(last, "sum_over_time((%s and on (uuid) %s)%s)", a.power, a.seen, sampled)
	limits := ask(a.End, "max by (uuid) (max_over_time(%s%s))", c.Select("gpu_power_watts"), span)
	simulated := ask(a.End, "count(last_over_time(%s%s))", c.Select("gpu_driver_info", `source="sim"`), span)

	a.mu.Lock()
	defer a.mu.Unlock()
	if len(simulated) > 0 {
		a.report.note("This includes simulated GPUs.")
	}
	step := func(s *model.Sample) int { return min(max(a.stepOf(time.UnixMilli(int64(s.Value*1e3))), 0), a.steps-1) }
	for uuid, s := range before {
		if until[uuid] == nil && dark[uuid] != nil {
			a.own(s.Metric, 0, a.steps-1)
		}
	}
	for uuid, s := range until {
		first, end := 0, a.steps-1
		if before[uuid] == nil && from[uuid] != nil {
			first = step(from[uuid])
		}
		if dark[uuid] == nil {
			end = step(s)
		}
		row := a.own(s.Metric, first, end)
		// The counter also covers the gaps. One that has jumped is not believed.
		switch counter, peak := counted[uuid], limits[uuid]; {
		case counter != nil && (peak == nil || float64(counter.Value) <= 2*float64(peak.Value)*length.Seconds()):
			accumulate(&row.EnergyKWh, gpu.Some(float64(counter.Value)/joulesInKWh))
		case drawn[uuid] != nil:
			accumulate(&row.EnergyKWh, gpu.Some(float64(drawn[uuid].Value)*a.hours/1e3))
		}
	}
	return failure
}

func (a *assessment) own(m model.Metric, first, last int) *Row {
	row := a.model(m)
	row.GPUs++
	row.Owned += float64(last-first+1) * a.hours
	for step := first; step <= last; step++ {
		a.report.Timeline[step].Owned++
	}
	return row
}
