// Package assess adds up how a cluster's GPU-hours were spent, from the metrics in Prometheus.
//
// It samples the range at even steps, and each GPU at each step counts for the same time. survey.go finds the range and
// the step, inventory.go when each GPU was owned, usage.go what the GPUs did, and this file adds them up.
package assess

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/gputl/gputl/internal/fleet/promquery"
)

// A Request says what to assess.
type Request struct {
	Start, End time.Time
	// Step is the time between two samples. If it is 0, it is chosen from the range and the number of GPUs.
	Step time.Duration
	// IdleBelow is the utilisation, as a ratio, below which an allocated GPU is idle.
	IdleBelow float64
	// By is one of OwnerKinds.
	By     string
	Prices []Price
}

// ownerLabels lists, for each kind of owner, the labels that can name one. The first that is set does.
var ownerLabels = map[string][]string{
	"team":      {"workload_namespace", "account", "user", "kind"},
	"namespace": {"workload_namespace"},
	"account":   {"account"},
	"user":      {"user"},
	"job":       {"slurm_job", "workload_pod", "workload_container"},
}

// OwnerKinds lists the values of Request.By.
func OwnerKinds() []string { return []string{"team", "namespace", "account", "user", "job"} }

// Prometheus's work is the number of GPUs times the number of steps, which these constants call samples.
const (
	// A large cluster gets fewer steps by default. It can do with them, since the errors of many GPUs cancel.
	defaultSamples  = 500_000
	minDefaultSteps = 336
	maxDefaultSteps = 2500
	// maxSteps limits a step that the user chose.
	maxSteps = 100_000

	// These keep each query within Prometheus's limits on time and samples.
	maxSamplesPerQuery = 50_000
	maxStepsPerQuery   = 500
	maxQueriesAtOnce   = 4
)

// An assessment is the state of one call of Run.
type assessment struct {
	Request
	client  *promquery.Client
	queries queries

	firstStep     time.Time
	steps         int
	stepsPerQuery int
	// hoursPerStep is what one GPU at one step counts for.
	hoursPerStep float64

	// mu guards what the queries add to.
	mu     sync.Mutex
	report Report
	models map[string]*Row
	owners map[ownerKey]*Row
}

// An ownerKey keeps an owner's hours apart by model, because each model has its own price.
type ownerKey struct{ owner, model string }

// Run queries Prometheus, and returns the report.
func Run(ctx context.Context, client *promquery.Client, request Request) (*Report, error) {
	a, err := newAssessment(ctx, client, request)
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxQueriesAtOnce)
	group.Go(func() error { return a.addInventory(ctx) })
	a.addUsage(ctx, group)
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return a.finish(), nil
}

// newAssessment fits the range and the step of a request to the metrics that there are.
func newAssessment(ctx context.Context, client *promquery.Client, request Request) (*assessment, error) {
	interval, err := scrapeInterval(ctx, client, request)
	if err != nil {
		return nil, err
	}
	gpus, err := countGPUs(ctx, client, request)
	if err != nil {
		return nil, err
	}
	requestedStart := request.Start
	request.Start, err = startOfMetrics(ctx, client, request)
	if err != nil {
		return nil, err
	}
	length := request.length()
	if request.Step == 0 {
		request.Step = defaultStep(length, gpus)
	}

	// Prometheus puts the steps of a subquery at multiples of the step since 1970, so all other queries must too.
	stepMillis := request.Step.Milliseconds()
	stepsUpToStart := request.Start.UnixMilli() / stepMillis
	stepsUpToEnd := request.End.UnixMilli() / stepMillis
	steps := int(stepsUpToEnd - stepsUpToStart)
	if steps < 1 || steps > maxSteps {
		return nil, fmt.Errorf("--step=%s gives %d samples in the %s that have metrics; choose one that gives 1 to %d",
			model.Duration(request.Step), steps, model.Duration(length), maxSteps)
	}

	// A scrape may come a little late without leaving a gap.
	maxSampleAge := interval + interval/20 + 20*time.Millisecond
	a := &assessment{
		Request:       request,
		client:        client,
		queries:       newQueries(client.Scope(), maxSampleAge, request.IdleBelow, ownerLabels[request.By]),
		firstStep:     time.UnixMilli((stepsUpToStart + 1) * stepMillis),
		steps:         steps,
		stepsPerQuery: clamp(maxSamplesPerQuery/gpus, 1, maxStepsPerQuery),
		hoursPerStep:  length.Hours() / float64(steps),
		report: Report{
			Start:       request.Start.UTC(),
			End:         request.End.UTC(),
			StepSeconds: request.Step.Seconds(),
			Timeline:    make([]Hours, steps),
			Notes:       []string{},
		},
		models: map[string]*Row{},
		owners: map[ownerKey]*Row{},
	}
	if request.Start.After(requestedStart) {
		a.report.note("The metrics cover only the last %s of the range.", model.Duration(length))
	}
	return a, nil
}

func (r Request) length() time.Duration { return r.End.Sub(r.Start) }

// defaultStep returns an odd number of seconds. A multiple of a minute would keep time with jobs that run by the clock,
// and so see them always or never.
func defaultStep(length time.Duration, gpus int) time.Duration {
	steps := clamp(defaultSamples/gpus, minDefaultSteps, maxDefaultSteps)
	seconds := int64(length.Seconds()) / int64(steps)
	if seconds%2 == 0 {
		seconds++
	}
	return time.Duration(seconds) * time.Second
}

func clamp(n, lowest, highest int) int { return min(max(n, lowest), highest) }

func (a *assessment) timeOf(step int) time.Time { return a.firstStep.Add(time.Duration(step) * a.Step) }

// stepAt returns the step that is nearest to a time. It may be outside the range.
func (a *assessment) stepAt(t time.Time) int { return int((t.Sub(a.firstStep) + a.Step/2) / a.Step) }

// kWhPerStep returns the energy of some power that is drawn for one step.
func (a *assessment) kWhPerStep(watts float64) float64 { return watts * a.hoursPerStep / 1e3 }

// modelRow returns the row of the model that the labels name.
func (a *assessment) modelRow(labels model.Metric) *Row {
	name := string(labels["model"])
	if name == "" {
		name = "unknown"
	}
	return rowOf(a.models, name, name)
}

// ownerRow returns the row of the owner and the model that the labels name.
func (a *assessment) ownerRow(labels model.Metric) *Row {
	key := ownerKey{owner: a.ownerName(labels), model: a.modelRow(labels).Name}
	return rowOf(a.owners, key, key.owner)
}

func (a *assessment) ownerName(labels model.Metric) string {
	for _, label := range ownerLabels[a.By] {
		if name := labels[model.LabelName(label)]; name != "" {
			return string(name)
		}
	}
	return "(none)"
}

// rowOf returns the row that has a key, and first adds it if there is none.
func rowOf[K comparable](rows map[K]*Row, key K, name string) *Row {
	if rows[key] == nil {
		rows[key] = &Row{Name: name}
	}
	return rows[key]
}

// finish derives the rest of the report once all queries have answered.
func (a *assessment) finish() *Report {
	report := &a.report
	for i := range report.Timeline {
		report.Timeline[i].deriveRemainders()
	}

	report.Total.Name = "all"
	report.Models = largestFirst(a.models)
	for _, row := range report.Models {
		row.deriveRemainders()
		row.setCosts(a.Prices, row.Name)
		report.Total.add(row)
	}

	owners := map[string]*Row{}
	for key, row := range a.owners {
		// An owner is known only while its GPU is scraped, so it has no other unobserved hours.
		row.Unobserved = row.Unmeasured
		row.Owned = row.Used + row.Idle + row.Unobserved
		row.setCosts(a.Prices, key.model)
		rowOf(owners, key.owner, key.owner).add(row)
	}
	report.Owners = largestFirst(owners)

	report.noteUnmatchedPrices(a.Prices)
	if report.Total.Unmeasured > 0 {
		report.note("Of the unobserved GPU-hours, %s were allocated on GPUs or MIG instances that do not report "+
			"their utilisation, such as the MIG instances of an A100.", Number(report.Total.Unmeasured))
	}
	return report
}
