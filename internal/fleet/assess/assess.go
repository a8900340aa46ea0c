package assess

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/fleet/promquery"
)

// A Request says what to assess.
type Request struct {
	Start, End time.Time
	// Step is chosen from the length if it is 0.
	Step      time.Duration
	IdleBelow float64
	// By is one of OwnerKinds.
	By     string
	Prices []Price
}

// ownerLabels are, for each way to group, the labels of which the first that is set names the owner.
var ownerLabels = map[string][]string{
	"team": {"workload_namespace", "account", "user", "kind"}, "namespace": {"workload_namespace"}, "account": {"account"},
	"user": {"user"}, "job": {"slurm_job", "workload_pod", "workload_container"},
}

// OwnerKinds lists what Request.By can be.
func OwnerKinds() []string { return []string{"team", "namespace", "account", "user", "job"} }

const (
	// The steps of many GPUs can be fewer, since their errors cancel. Prometheus's work is GPUs times steps.
	mostSteps, leastSteps, usualWork = 2500, 336, 500_000
	// workAtOnce keeps a query within Prometheus's limits on time and samples.
	workAtOnce  = 50_000
	maxSteps    = 100_000
	joulesInKWh = 3.6e6
)

// An assessment samples the range at even steps, each of which stands for the same time.
type assessment struct {
	Request
	client *promquery.Client
	queries
	first time.Time
	// stepsAtOnce is how many one query asks for.
	steps, stepsAtOnce int
	// hours is what one GPU at one step counts for.
	hours float64

	mu     sync.Mutex
	report Report
	models map[string]*Row
	// owners is by owner and model.
	owners map[[2]string]*Row
}

// Run makes an assessment.
func Run(ctx context.Context, c *promquery.Client, r Request) (*Report, error) {
	gpus, interval, err := survey(ctx, c, r)
	if err != nil {
		return nil, err
	}
	asked := r.Start
	if r.Start, err = beginning(ctx, c, r); err != nil {
		return nil, err
	}
	length := r.End.Sub(r.Start)
	if r.Step == 0 {
		// A step that is a multiple of a minute would fall in with whatever runs by the clock.
		r.Step = max(length/time.Duration(min(max(usualWork/gpus, leastSteps), mostSteps))/time.Second|1, 1) * time.Second
	}
	// Prometheus puts the steps of a subquery at multiples since 1970, and all queries must agree.
	step := r.Step.Milliseconds()
	a := &assessment{
		Request: r, client: c, first: time.UnixMilli((r.Start.UnixMilli()/step + 1) * step), steps: int(r.End.UnixMilli()/step - r.Start.UnixMilli()/step),
		queries: newQueries(c, interval+interval/20+20*time.Millisecond, r.IdleBelow, ownerLabels[r.By]), models: map[string]*Row{}, owners: map[[2]string]*Row{},
	}
	if a.steps < 1 || a.steps > maxSteps {
		return nil, fmt.Errorf("--step must fit from 1 to %d times into the %s that have metrics", maxSteps, model.Duration(length))
	}
	a.hours, a.stepsAtOnce = length.Hours()/float64(a.steps), min(max(workAtOnce/gpus, 1), 500)
	a.report = Report{Start: r.Start.UTC(), End: r.End.UTC(), StepSeconds: r.Step.Seconds(), Timeline: make([]Hours, a.steps), Notes: []string{}}
	if r.Start.After(asked) {
		a.report.note("The metrics cover only the last %s of the range.", model.Duration(length))
	}

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	group.Go(func() error { return a.takeStock(ctx) })
	a.addParts(ctx, group)
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return a.conclude(), nil
}

func (a *assessment) timeOf(step int) time.Time { return a.first.Add(time.Duration(step) * a.Step) }

func (a *assessment) stepOf(t time.Time) int { return int((t.Sub(a.first) + a.Step/2) / a.Step) }

func rowOf[K comparable](rows map[K]*Row, key K, name string) *Row {
	if rows[key] == nil {
		rows[key] = &Row{Name: name}
	}
	return rows[key]
}

func (a *assessment) model(m model.Metric) *Row {
	name := cmp.Or(string(m["model"]), "unknown")
	return rowOf(a.models, name, name)
}

func (a *assessment) owner(m model.Metric) *Row {
	name := ""
	for _, label := range ownerLabels[a.By] {
		name = cmp.Or(name, string(m[model.LabelName(label)]))
	}
	name = cmp.Or(name, "(none)")
	return rowOf(a.owners, [2]string{name, a.model(m).Name}, name)
}

// each calls add for every sample of a query over the range.
func (a *assessment) each(ctx context.Context, group *errgroup.Group, query string, add func(m model.Metric, step int, v float64)) {
	for from := 0; from < a.steps; from += a.stepsAtOnce {
		group.Go(func() error {
			matrix, err := a.client.Range(ctx, query, a.timeOf(from), a.timeOf(min(from+a.stepsAtOnce, a.steps)-1), a.Step)
			a.mu.Lock()
			defer a.mu.Unlock()
			for _, series := range matrix {
				for _, sample := range series.Values {
					if step := a.stepOf(sample.Timestamp.Time()); step >= 0 && step < a.steps && sample.Value > 0 {
						add(series.Metric, step, float64(sample.Value))
					}
				}
			}
			return err
		})
	}
}

func (a *assessment) addParts(ctx context.Context, group *errgroup.Group) {
	count := func(m model.Metric, step int, gpus float64, field func(*Hours) *float64) {
		*field(&a.model(m).Hours) += gpus * a.hours
		*field(&a.report.Timeline[step]) += gpus
	}
	// Free starts as all that works, and loses the rest at the end.
	a.each(ctx, group, a.working, func(m model.Metric, step int, gpus float64) {
		count(m, step, gpus, func(h *Hours) *float64 { return &h.Free })
	})
	a.each(ctx, group, a.faulted, func(m model.Metric, step int, gpus float64) {
		count(m, step, gpus, func(h *Hours) *float64 { return &h.Faulted })
	})
	a.each(ctx, group, a.parts, func(m model.Metric, step int, gpus float64) {
		field := func(h *Hours) *float64 {
			switch m["part"] {
			case partUsed:
				return &h.Used
			case partIdle:
				return &h.Idle
			}
			return &h.Unmeasured
		}
		if count(m, step, gpus, field); m["unheld"] == "" {
			*field(&a.owner(m).Hours) += gpus * a.hours
		}
	})
	a.each(ctx, group, a.ownersPower, func(m model.Metric, _ int, watts float64) {
		accumulate(&a.owner(m).EnergyKWh, gpu.Some(watts*a.hours/1e3))
	})
}

// settle works out the two parts that are what is left.
func (h *Hours) settle() {
	rest := func(v float64) float64 { return math.Max(0, math.Round(v*1e9)/1e9) }
	h.Free = rest(h.Free - h.Used - h.Idle - h.Unmeasured)
	h.Unobserved = rest(h.Owned - h.Used - h.Idle - h.Free - h.Faulted)
}

func (a *assessment) conclude() *Report {
	r := &a.report
	for i := range r.Timeline {
		r.Timeline[i].settle()
	}
	r.Total.Name, r.Models = "all", sorted(a.models)
	var unpriced []string
	for _, row := range r.Models {
		row.settle()
		row.price(a.Prices, row.Name)
		if r.Total.add(row); !row.Cost.Present() {
			unpriced = append(unpriced, row.Name)
		}
	}
	owners := map[string]*Row{}
	for key, row := range a.owners {
		row.Owned, row.Unobserved = row.Used+row.Idle+row.Unmeasured, row.Unmeasured
		row.price(a.Prices, key[1])
		rowOf(owners, row.Name, row.Name).add(row)
	}
	r.Owners = sorted(owners)

	for i, p := range a.Prices {
		if !slices.ContainsFunc(r.Models, func(row *Row) bool { return priceOf(a.Prices, row.Name) == i }) {
			r.note("No GPU here has the price %g for %s.", p.PerHour, cmp.Or(p.Model, "other models"))
		}
	}
	if len(a.Prices) > 0 && len(unpriced) > 0 {
		r.note("Costs leave out what has no price: %s.", strings.Join(unpriced, ", "))
	}
	if r.Total.Unmeasured > 0 {
		r.note("Of the unobserved hours, %s were held on GPUs or slices that do not tell their use, as with MIG on an A100.", Number(r.Total.Unmeasured))
	}
	return r
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}
