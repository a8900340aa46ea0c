package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// A judge turns snapshots and events into reports. It has no clock, disk or
// goroutine of its own, and is not safe for concurrent use.
type evaluator struct {
	state
	config
	builtIn []*check
	history history
	// review is true for saved evidence, which is taken at its word and in its order.
	review bool

	// catchingUp is true while a log has lines from before the start that have not been read.
	catchingUp bool

	// unplaced are the Xids from before the first snapshot that name a GPU only by a UUID that is not known yet.
	unplaced []gpu.Event

	// latest is the last snapshot that was examined, as complete returns it.
	latest        *gpu.Snapshot
	withheld      []string
	registrations []gpu.Registered
	// pausedAt is when the present pause was first seen.
	pausedAt time.Time
	// driverSince is when the driver was last found to work again.
	driverSince time.Time
	// unloaded is true if the driver is known to be, or have been, unloaded at some time after beforeReload.
	unloaded     bool
	beforeReload time.Time

	// changed is true if a verdict or a baseline must be stored before it is shown. dirty is true if anything else should be.
	changed, dirty bool
	// dropped are the GPUs that the sampler must be told to forget.
	dropped []gpu.Device
	// failures counts the panics of each check.
	failures map[string]uint64
}

func newEvaluator(c config, stored *state) *evaluator {
	j := &evaluator{config: c, builtIn: builtIn(), failures: map[string]uint64{}}
	if stored != nil {
		j.state = *stored
		j.history.load(stored.Events, stored.LastEventID)
		j.Events = nil
	}
	if j.Node == nil {
		j.Node = &record{}
	}
	j.setRules(c.rules)
	j.beforeReload = j.lastEvent()
	return j
}

// examine runs the checks on a snapshot.
func (j *evaluator) examine(s *gpu.Snapshot) {
	if j.registered != nil {
		j.registrations = j.registered(s)
	}
	if s.Paused {
		if j.pausedAt.IsZero() {
			j.pausedAt = s.Time
		}
		j.driverSince, j.latest = time.Time{}, j.annotate(j.complete(s))
		return
	}
	j.endPause(s.Time)
	if !j.review {
		j.noteDriver(s)
	}
	j.takeStock(s)
	s = j.annotate(j.complete(s))
	j.latest = s
	for _, e := range j.unplaced {
		j.observeXid(e, j.isVerified(e))
	}
	j.unplaced = nil

	j.noteMIG(s)
	examineNode(&Exam{Node: s, evaluator: j, check: presence, record: j.Node})
	for i := range s.GPUs {
		j.examineGPU(&s.GPUs[i], s)
	}
	examineNodeLines(&Exam{Node: s, evaluator: j, check: driverLog, record: j.Node})
	if s.DriverError == nil {
		for _, r := range j.strays(s) {
			j.end(r, func(f *finding) bool { return f.Event == nil })
			if len(r.Findings) == 0 && len(r.Incidents) == 0 {
				j.GPUs = slices.DeleteFunc(j.GPUs, func(other *record) bool { return other == r })
			}
		}
	}
}

// endPause takes the time of a pause out of how long the driver has not worked, which decides when a node is drained.
func (j *evaluator) endPause(now time.Time) {
	if j.pausedAt.IsZero() {
		return
	}
	for _, r := range j.records() {
		for _, f := range r.Findings {
			if f.Check == presence && f.State == Unknown && f.Reason != findingsLost {
				f.Since, j.changed = f.Since.Add(now.Sub(j.pausedAt)), true
			}
		}
	}
	j.pausedAt = time.Time{}
}

// noteMIG starts baselines anew where MIG mode has changed. That also ends the links of a card that is bridged to it.
func (j *evaluator) noteMIG(s *gpu.Snapshot) {
	for i := range s.GPUs {
		r, mig := j.byUUID(s.GPUs[i].UUID), s.GPUs[i].Readings.MIGEnabled
		if !mig.Present() || mig == r.Baseline.MIG {
			continue
		}
		for k := range s.GPUs {
			if peer := &s.GPUs[k]; r.Baseline.MIG.Present() && peer.Up() && !onSwitchBoard(&peer.Readings) {
				j.byUUID(peer.UUID).Baseline.NVLinks = 0
			}
		}
		r.Baseline, j.changed = baseline{MIG: mig}, true
	}
}

func (j *evaluator) examineGPU(g *gpu.GPU, s *gpu.Snapshot) {
	r := j.byUUID(g.UUID)
	e := &Exam{GPU: g, Node: s, evaluator: j, record: r}
	readAt := s.Time
	if j.isOnlySlow(g, s.Time) {
		// Its readings are too old to export, but the checks can use them.
		late := *g
		late.Status, late.Readings, readAt = gpu.StatusUp, g.Late.Readings, g.Late.Time
		g, e.GPU = &late, &late
	}
	if !g.Up() {
		j.run(e, presence, presenceCheck.examine)
		return
	}
	if gap := s.Time.Sub(r.examined); gap <= maxGap {
		e.elapsed = max(gap, 0)
	}
	r.examined = s.Time
	if e.loaded = load(&g.Readings) >= loadedAbove; e.loaded {
		r.loadedAt = s.Time
	}
	if !s.Driver.Saved {
		j.noteReset(r, &g.Readings, readAt)
	}
	for _, c := range j.builtIn {
		j.run(e, c.name, c.examine)
	}
	for _, c := range j.rules.Checks {
		if !j.rules.Tunings[c.Name()].Disabled {
			j.run(e, c.Name(), c.Examine)
		}
	}
}

// run runs one check. One that panics is counted, and condemns nothing.
func (j *evaluator) run(e *Exam, name string, examine func(*Exam)) {
	defer func() {
		if p := recover(); p != nil {
			if j.failures[name]++; j.failures[name] == 1 {
				j.log.Error("a health check has failed", "check", name, "err", fmt.Sprint(p))
			}
		}
	}()
	e.check = name
	examine(e)
}

// report gives the verdicts as they stand.
func (j *evaluator) report(now time.Time) *Report {
	s := j.latest
	if s == nil {
		// The GPUs that are remembered keep their findings even before the first read.
		s = j.complete(&gpu.Snapshot{Time: now, DriverError: &gpu.DriverError{Reason: gpu.ReasonTimeout, Message: "the driver has not answered yet"}})
	}
	shown := func(r *record) []Finding {
		if !s.Paused {
			j.age(r, now)
		}
		findings := r.shown(j.pausedAt)
		switch {
		case j.latest == nil:
			findings = append(findings, notRead("The GPUs have not been read yet."))
		case j.catchingUp:
			findings = append(findings, notRead("The kernel log has not been read to its end yet."))
		}
		return findings
	}

	j.endExplainedLines()
	nodeFindings := shown(j.Node)
	// An Xid of a GPU that is not listed, and is nobody else's, is all that is left of that GPU.
	if s.DriverError == nil || s.DriverError.Reason != gpu.ReasonTimeout {
		for _, r := range j.strays(s) {
			for _, f := range shown(r) {
				if j.showsOnNode(r, f) {
					f.Message = fmt.Sprintf("GPU %s: %s", r.Device.PCIBusID, f.Message)
					nodeFindings = append(nodeFindings, f)
				}
			}
		}
	}
	report := &Report{Time: now, Snapshot: s, Node: j.rules.verdictOf(nodeFindings), GPUs: make(map[string]Verdict, len(s.GPUs))}
	for i := range s.GPUs {
		g := &s.GPUs[i]
		v := j.rules.verdictOf(nil)
		if r := j.byUUID(g.UUID); r != nil {
			v = j.rules.verdictOf(shown(r))
		}
		isDown := slices.Contains([]gpu.Status{gpu.StatusLost, gpu.StatusHung, gpu.StatusFailed, gpu.StatusMissing}, g.Status)
		if isDown && !j.isOnlySlow(g, s.Time) {
			v.worsen(Unknown, CheckDriver) // Its finding of presence may be in the shadow.
		}
		if j.Node.find(presence, findingsLost) != nil {
			v.worsen(Unknown, None)
		}
		report.Node.worsen(v.State, v.Action)
		if g.Status == gpu.StatusNoPermission {
			v.worsen(Unknown, None) // It is another container's, which says nothing of the node.
		}
		report.GPUs[g.UUID] = v
	}
	return report
}

// showsOnNode reports whether a finding of a GPU that only a log knows is the node's to show.
func (j *evaluator) showsOnNode(r *record, f Finding) bool {
	address := r.Device.PCIBusID
	switch {
	case slices.Contains(j.withheld, address):
		return false
	case f.Check == driverLog:
		return !slices.Contains(j.Forgotten, address) // The driver complains of a forgotten GPU at every boot.
	}
	return f.Check == xid
}
