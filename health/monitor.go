package health

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/kernlog"
	"github.com/gputl/gputl/internal/base/wait"
)

const (
	judgeEvery = 10 * time.Second
	// reuseFor is the age up to which a scrape's snapshot saves a read.
	reuseFor = 5 * time.Second
	// minJudgeGap bounds the work that a storm of events causes, and minReadGap the reads.
	minJudgeGap = 20 * time.Millisecond
	minReadGap  = time.Second
	// saveEvery bounds the writes for what changes no verdict.
	saveEvery = 10 * time.Second
)

// A Monitor judges a Sampler's GPUs every 10 s, and at once on an event or
// when a GPU goes down, whether or not anything scrapes. It is a
// prometheus.Collector of its verdicts, and is safe for concurrent use.
type Monitor struct {
	sampler *gpu.Sampler
	metrics metrics
	stop    func()
	running sync.WaitGroup
	// These ask for a judgement, and for a read.
	wakeJudge, wakeReader chan struct{}

	// publishing is held from a judgement until it is stored and shown. It comes before mu.
	publishing sync.Mutex
	keeper     *keeper // Nil if nothing is stored.
	report     atomic.Pointer[Report]
	failures   atomic.Pointer[map[string]uint64]
	observers  []*func(*Report) // Guarded by publishing.

	// catchingUp is what the last judgement knew of the Sampler's logs.
	catchingUp atomic.Bool

	newest    atomic.Pointer[gpu.Snapshot]
	mu        sync.Mutex
	evaluator *evaluator
	examined  *gpu.Snapshot
}

// NewMonitor starts a Monitor. It fails only on a wrong option. Close it before its Sampler.
func NewMonitor(sampler *gpu.Sampler, options ...Option) (*Monitor, error) {
	c, err := newConfig(options)
	if err != nil {
		return nil, err
	}
	m := &Monitor{sampler: sampler, metrics: newMetrics(), wakeJudge: make(chan struct{}, 1), wakeReader: make(chan struct{}, 1)}
	var stored *state
	if c.stateFile != "" {
		m.keeper, stored = openKeeper(c.stateFile, c.log)
	}
	m.evaluator = newEvaluator(c, stored)
	m.evaluator.noteBoot(kernlog.BootID(c.procfs))
	m.evaluator.changed = true // So that trouble with the file shows from the start.
	_, _ = m.publish(nil)      // Such trouble is in the metrics.

	ctx, cancel := context.WithCancel(context.Background())
	unobserve := sampler.ObserveFromStart(gpu.Observer{Event: m.onEvent, Snapshot: m.onSnapshot})
	m.stop = func() {
		unobserve()
		cancel()
	}
	m.running.Go(func() { m.keepJudging(ctx) })
	// Close does not wait for this one, which may be waiting for a hung GPU.
	go m.keepReading(ctx)
	return m, nil
}

// Close stops the Monitor, and stores what is not yet stored.
func (m *Monitor) Close() error {
	m.stop()
	m.running.Wait()
	_, err := m.publish(func(j *evaluator) error {
		j.changed = true
		return nil
	})
	m.publishing.Lock()
	defer m.publishing.Unlock()
	if m.keeper != nil {
		m.keeper.close()
	}
	return err
}

// Report returns the last judgement at once.
func (m *Monitor) Report() *Report { return m.report.Load() }

// Refresh reads the GPUs, and returns a judgement of that.
func (m *Monitor) Refresh() *Report {
	m.onSnapshot(m.sampler.Snapshot())
	report, _ := m.publish(nil) // Trouble with the file is in the metrics.
	return report
}

// Events returns the history, oldest first. It holds the latest 500 events of each state
// (healthy, degraded and unhealthy), with at most 100 of one code on one GPU.
func (m *Monitor) Events() []Event {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.evaluator.history.all()
}

// StoreError says why findings are not being stored. It is nil if they are, or if there is no state file.
func (m *Monitor) StoreError() error {
	if m.keeper == nil {
		return nil
	}
	return m.keeper.err()
}

// Checks describes the checks, with the settings in force.
func (m *Monitor) Checks() []CheckInfo {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.evaluator.rules.describe()
}

// Rules returns the rules in force.
func (m *Monitor) Rules() Rules {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.evaluator.rules
}

// SetRules replaces the rules between two judgements, and judges by the new
// ones. Wrong rules change nothing. The findings of a check that is gone end.
func (m *Monitor) SetRules(rules Rules) error {
	if err := rules.Validate(); err != nil {
		return err
	}
	_, _ = m.publish(func(j *evaluator) error { // Trouble with the file is in the metrics.
		j.setRules(rules)
		m.examined = nil
		return nil
	})
	return nil
}

// Observe calls f with the last judgement and then with each new one, until
// the returned function is called. f holds up the next, and must not call the Monitor.
func (m *Monitor) Observe(f func(*Report)) (stop func()) {
	m.publishing.Lock()
	defer m.publishing.Unlock()
	m.observers = append(m.observers, &f)
	f(m.Report())
	return func() {
		m.publishing.Lock()
		defer m.publishing.Unlock()
		m.observers = slices.DeleteFunc(m.observers, func(other *func(*Report)) bool { return other == &f })
	}
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (m *Monitor) onEvent(e gpu.Event) {
	m.mu.Lock()
	m.evaluator.observe(e)
	changed := m.evaluator.changed
	m.mu.Unlock()
	wake(m.wakeJudge)
	if changed || e.Code == xidRecovery {
		wake(m.wakeReader)
	}
}

func (m *Monitor) onSnapshot(s *gpu.Snapshot) {
	if m.sampler.CatchingUp() {
		wake(m.wakeJudge)
	}
	for {
		before := m.newest.Load()
		if before != nil && before.Time.After(s.Time) {
			return
		}
		if m.newest.CompareAndSwap(before, s) {
			if before == nil || !samePresence(before, s) {
				wake(m.wakeJudge)
			}
			return
		}
	}
}

func samePresence(a, b *gpu.Snapshot) bool {
	same := a.Paused == b.Paused && (a.DriverError == nil) == (b.DriverError == nil) && len(a.GPUs) == len(b.GPUs)
	for i := 0; same && i < len(a.GPUs); i++ {
		same = a.GPUs[i].Status == b.GPUs[i].Status
	}
	return same
}

func (m *Monitor) keepReading(ctx context.Context) {
	tick := time.NewTicker(judgeEvery)
	defer tick.Stop()
	for maxAge := reuseFor; ; {
		m.onSnapshot(m.sampler.Recent(maxAge))
		wake(m.wakeJudge)
		if !wait.For(ctx, minReadGap) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			maxAge = reuseFor
		case <-m.wakeReader:
			maxAge = 0
		}
	}
}

func (m *Monitor) keepJudging(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.wakeJudge:
		}
		_, _ = m.publish(nil) // Trouble with the file is in the metrics.
		wait.For(ctx, minJudgeGap)
		if m.catchingUp.Load() {
			wake(m.wakeJudge) // The end of a log is no event.
		}
	}
}

// publish makes a change, if there is one, and judges. It stores the result
// before it shows it, so that no crash loses a finding that someone has seen.
func (m *Monitor) publish(change func(*evaluator) error) (*Report, error) {
	m.publishing.Lock()
	defer m.publishing.Unlock()
	j := m.evaluator

	// It is asked first, so that all the events of a log that has caught up are in this judgement.
	catchingUp := m.sampler.CatchingUp()
	m.catchingUp.Store(catchingUp)
	m.mu.Lock()
	j.catchingUp = catchingUp
	m.examineNewest()
	if change != nil {
		if err := change(j); err != nil {
			m.mu.Unlock()
			return m.Report(), err
		}
		m.examineNewest()
	}
	report := j.report(time.Now())
	var data []byte
	var err error
	if k := m.keeper; k != nil && (j.changed || (j.dirty || k.err() != nil) && time.Since(k.tried) >= saveEvery) {
		if data, err = j.marshal(); err != nil {
			k.note(err)
		}
		j.dirty = false
	}
	if j.changed && j.latest != nil {
		m.tellSampler()
	}
	j.changed = false
	m.noteFailures()
	m.mu.Unlock()

	if data != nil {
		err = m.keeper.save(data)
	}
	logChanges(j.log, m.report.Swap(report), report)
	for _, observe := range m.observers {
		(*observe)(report)
	}
	return report, notStored(err)
}

func (m *Monitor) examineNewest() {
	if s := m.newest.Load(); s != m.examined {
		first := m.evaluator.latest == nil
		m.examined = s
		m.evaluator.examine(s)
		m.evaluator.changed = m.evaluator.changed || first
	}
}

// tellSampler has the metrics show the same GPUs as the verdicts.
func (m *Monitor) tellSampler() {
	j := m.evaluator
	for _, d := range j.dropped {
		m.sampler.Forget(d)
	}
	j.dropped = nil
	for _, address := range j.Forgotten {
		m.sampler.Forget(gpu.Device{UUID: "pci:" + address, PCIBusID: address})
	}
	for i := range j.latest.GPUs {
		if g := &j.latest.GPUs[i]; !g.Up() && !slices.Contains(j.Forgotten, g.PCIBusID) {
			m.sampler.Remember(g.Device)
		}
	}
}
