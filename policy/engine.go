package policy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/base/store"
	"github.com/gputl/gputl/internal/base/wait"
)

const (
	// The folder is polled, which sees a ConfigMap's swap of links and a network file system alike.
	pollEvery = time.Second
	// settleFor is how long changed files must stay the same. One that is half written may well be valid.
	settleFor = 300 * time.Millisecond
	// minDecideGap bounds the work that a storm of events causes.
	minDecideGap = 100 * time.Millisecond
	// logEvery bounds the lines that one failing rule logs.
	logEvery     = 10 * time.Minute
	storeVersion = 1
)

// An Engine keeps a folder's policy in force. It is a prometheus.Collector of
// its decisions, and is safe for concurrent use.
type Engine struct {
	config
	metrics metrics
	policy  atomic.Pointer[Policy]
	load    atomic.Pointer[loadResult]
	decided atomic.Pointer[decided]

	// loading guards read, which is the folder as it was last read, monitor and own.
	loading sync.Mutex
	read    *folder
	monitor *health.Monitor
	// own are the rules that the monitor had besides the policy's.
	own health.Rules

	deciding sync.Mutex

	mu       sync.Mutex
	failures map[string]*Failure
}

type loadResult struct {
	err error
	// succeeded is when a policy was last loaded.
	succeeded time.Time
}

type decided struct {
	policy *Policy
	report *health.Report
	*Decision
}

// A Failure is the record of one rule that has failed.
type Failure struct {
	Rule  string `json:"rule"`
	Count uint64 `json:"count"`
	// Error and Time are of the latest, and are empty if there has been none since the policy was loaded.
	Error string    `json:"error"`
	Time  time.Time `json:"time"`

	logged time.Time
}

// NewEngine loads a folder. If that fails, it uses the stored copy, or what it can, and [Engine.LoadError] says why.
func NewEngine(path string, options ...Option) *Engine {
	e := &Engine{config: newConfig(live, options), metrics: newMetrics(), read: openFolder(path), failures: map[string]*Failure{}}
	e.failed = e.noteFailure
	e.policy.Store(&Policy{config: e.config, program: &program{folder: &folder{}}})
	e.load.Store(&loadResult{})
	if e.Reload() == nil || e.stateFile != "" && e.restore() {
		return e
	}
	// With nothing to fall back on, a policy with a misspelt field is better than none.
	if p, err := compile(e.read.reopen(), e.config); err == nil {
		e.log.Warn("using the policy all the same, since there is no other")
		e.enforce(p)
	}
	return e
}

// HealthRules returns the rules in force, for the Monitor to start with.
func (e *Engine) HealthRules() health.Rules { return e.policy.Load().HealthRules() }

// LoadError says why the folder, as it was last read, is not in force. It is nil if it is.
func (e *Engine) LoadError() error { return e.load.Load().err }

// Run decides on each of a Monitor's judgements, and reloads when a file changes, until ctx ends.
// Rules that the Monitor already has besides the policy's stay in force. Where both set the same thing, the policy wins.
func (e *Engine) Run(ctx context.Context, monitor *health.Monitor) {
	e.loading.Lock()
	e.monitor, e.own = monitor, withoutPolicy(monitor.Rules(), e.HealthRules())
	if err := monitor.SetRules(joinRules(e.own, e.HealthRules())); err != nil {
		e.log.Error("the policy conflicts with the program's own rules, and changes no verdict", "err", err)
		e.load.Store(&loadResult{err, e.load.Load().succeeded})
	}
	e.loading.Unlock()

	judged := make(chan struct{}, 1)
	defer monitor.Observe(func(*health.Report) {
		select {
		case judged <- struct{}{}:
		default:
		}
	})()
	// A file system that hangs must not stop the decisions, so this is not waited for.
	go e.watch(ctx)
	for wait.For(ctx, 0) {
		select {
		case <-ctx.Done():
		case <-judged:
			e.Decide(monitor.Report())
			wait.For(ctx, minDecideGap)
		}
	}
}

func (e *Engine) watch(ctx context.Context) {
	for wait.For(ctx, pollEvery) {
		e.loading.Lock()
		read := e.read
		e.loading.Unlock()
		if now := read.again(); !now.equal(read) && wait.For(ctx, settleFor) && now.again().equal(now) {
			_ = e.Reload() // It is logged.
		}
	}
}

// Reload reads the folder at once. On an error the policy stays as it was.
func (e *Engine) Reload() error {
	e.loading.Lock()
	defer e.loading.Unlock()
	f := e.read.reopen()
	p, err := compile(f, e.config)
	if errors.Is(err, errUnstoppable) {
		f = f.reopen().again() // What is still running may write to it.
	}
	if e.read = f; err == nil {
		joined := joinRules(e.own, p.HealthRules())
		err = cmp.Or(append(p.Mistakes(), joined.Validate())...)
	}
	if err != nil {
		e.log.Error("cannot load the policy; the one before stays in force", "err", err)
		e.load.Store(&loadResult{err, e.load.Load().succeeded})
		return err
	}
	e.enforce(p)
	e.load.Store(&loadResult{nil, time.Now()})
	c := p.Contents()
	e.log.Info("loaded the policy", "files", len(c.Files), "pools", len(c.Pools), "checks", len(c.Checks), "advice", len(c.Advice))
	if e.stateFile != "" {
		e.keep(f)
	}
	return nil
}

func (e *Engine) enforce(p *Policy) {
	c := p.Contents()
	failures := map[string]*Failure{}
	e.mu.Lock()
	for _, name := range slices.Concat(c.Pools, c.Checks, c.Advice) {
		if failures[name] = (&Failure{Rule: name}); e.failures[name] != nil {
			failures[name].Count = e.failures[name].Count
		}
	}
	e.failures = failures
	e.mu.Unlock()

	if e.monitor != nil {
		_ = e.monitor.SetRules(joinRules(e.own, p.HealthRules())) // Reload has validated them.
	}
	if e.policy.Store(p); e.monitor != nil {
		e.Decide(e.monitor.Report())
	}
}

func (e *Engine) keep(f *folder) {
	file, stored, err := store.Open[folder](e.stateFile, storeVersion)
	if err == nil && (stored == nil || !slices.Equal(stored.Top, f.Top) || !maps.Equal(stored.Texts, f.Texts)) {
		data, _ := json.Marshal(f) // It holds only strings.
		err = file.Save(data)
	}
	file.Close()
	if err != nil {
		e.log.Warn("cannot keep a copy of the policy", "err", err)
	}
}

func (e *Engine) restore() (restored bool) {
	file, stored, err := store.Open[folder](e.stateFile, storeVersion)
	file.Close()
	if stored != nil {
		stored.dir, stored.isCopy = e.read.dir, true
		var p *Policy
		if p, err = compile(stored, e.config); err == nil {
			e.log.Warn("using the stored copy of the last good policy", "file", e.stateFile)
			e.enforce(p)
		}
	}
	if err != nil {
		e.log.Error("cannot use the stored copy of the policy", "err", err)
	}
	return stored != nil && err == nil
}

// Decide works out pools and advice for a judgement, and exports them unless
// a later one is exported. During a pause, the readings from before stand.
func (e *Engine) Decide(report *health.Report) *Decision {
	e.deciding.Lock()
	defer e.deciding.Unlock()
	p, last := e.policy.Load(), e.decided.Load()
	if last != nil && report.Snapshot.Paused {
		report = beforePause(last.report, report)
	}
	if last != nil && last.policy == p && last.report.Snapshot == report.Snapshot &&
		reflect.DeepEqual(last.report.GPUs, report.GPUs) && reflect.DeepEqual(last.report.Node, report.Node) {
		return last.Decision
	}
	d := p.Decide(report)
	if last == nil || last.policy != p || !report.Time.Before(last.report.Time) {
		e.decided.Store(&decided{p, report, d})
	}
	return d
}

// beforePause returns a report with the readings from before it.
func beforePause(before, paused *health.Report) *health.Report {
	report, s := *paused, *paused.Snapshot
	report.Snapshot, s.GPUs = &s, slices.Clone(s.GPUs)
	for i := range s.GPUs {
		if g, old := &s.GPUs[i], before.Snapshot.Find(s.GPUs[i].UUID); old != nil {
			g.Status, g.Readings = old.Status, old.Readings
		}
	}
	return &report
}

// Failures returns a record for each rule of the policy in force, by name.
func (e *Engine) Failures() (all []Failure) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(e.failures)) {
		all = append(all, *e.failures[name])
	}
	return all
}

func (e *Engine) noteFailure(rule string, err error) {
	e.mu.Lock()
	f, log := e.failures[rule], false
	if f != nil {
		f.Count, f.Error, f.Time = f.Count+1, err.Error(), time.Now()
		if log = f.Time.Sub(f.logged) >= logEvery; log {
			f.logged = f.Time
		}
	}
	e.mu.Unlock()
	if log {
		e.log.Error("a rule has failed", "rule", rule, "err", err)
	}
}
