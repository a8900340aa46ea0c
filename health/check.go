package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// A Check looks for one kind of fault. See [Rules]. It may also have the
// method Description() string.
type Check interface {
	// Name is the check label of its findings.
	Name() string
	// Examine is called for each GPU that is up, about every 10 s. It must be
	// quick, and must not call the Monitor.
	Examine(*Exam)
}

// An Exam is one look of one check at one GPU. The check calls Fail for what
// is wrong and Pass for what it can see is right. If it cannot see, it calls
// neither, and its findings stay as they are.
type Exam struct {
	GPU *gpu.GPU
	// Node holds the machine's other GPUs, and the time.
	Node *gpu.Snapshot

	evaluator *evaluator
	check     string
	record    *record
	// loaded is true if the GPU is at work now. elapsed is the time since its last exam.
	loaded  bool
	elapsed time.Duration
}

// A Condition is something wrong that a reading shows.
type Condition struct {
	// Reason becomes a label, so a check should have few.
	Reason string
	// State is Degraded, and Action is InspectHardware, unless they are set.
	State   State
	Action  Action
	Message string
	// For is how long it must hold before it is a finding. A saved report never lasts that long.
	For time.Duration
	// Hold is how long it must have been gone before its finding ends.
	Hold time.Duration
	// LoadDependent is true if it can hide at idle. If it is found under load,
	// it ends only after 10 clean minutes under load.
	LoadDependent bool
	// Inputs name the readings that show it, in any words of the check's own. See [Exam.PassWithout].
	Inputs []string
}

// Fail says that a condition holds.
func (e *Exam) Fail(c Condition) {
	c.State, c.Action = cmp.Or(c.State, Degraded), cmp.Or(c.Action, InspectHardware)
	if c.State.Compare(Healthy) <= 0 || !slices.Contains(actions, c.Action) {
		panic(fmt.Sprintf("a finding cannot have the state %q and the action %q", c.State, c.Action))
	}
	now, f := e.Node.Time, e.record.find(e.check, c.Reason)
	if f == nil {
		since := e.record.holdingSince(e.check, c.Reason, now)
		if c.For > 0 && (e.Node.Driver.Saved || now.Sub(since) < c.For) || e.record.count(func(f *finding) bool { return f.Check == e.check }) >= maxFindings {
			return
		}
		f = &finding{Finding: Finding{Check: e.check, Reason: c.Reason, Since: since}}
		e.record.Findings = append(e.record.Findings, f)
	}
	before := *f
	// Heat outlasts the work that caused it.
	f.UnderLoad = f.UnderLoad || c.LoadDependent && !e.Node.Driver.Saved && now.Sub(e.record.loadedAt) <= time.Minute
	if f.State == "" || !f.UnderLoad || c.State.Compare(f.State) >= 0 {
		f.State, f.Action, f.Message = c.State, c.Action, c.Message
	}
	f.Hold, f.Inputs, f.gone, f.clean = c.Hold, c.Inputs, false, 0
	if f.State != before.State || f.Action != before.Action || f.UnderLoad != before.UnderLoad {
		e.evaluator.changed = true
	}
}

// Pass says that the conditions with these reasons do not hold. With no reason, it says so of all the check's.
func (e *Exam) Pass(reasons ...string) {
	meant := func(check, reason string) bool {
		return check == e.check && (len(reasons) == 0 || slices.Contains(reasons, reason))
	}
	r := e.record
	r.holding = slices.DeleteFunc(r.holding, func(h holding) bool { return meant(h.check, h.reason) })
	e.evaluator.end(r, func(f *finding) bool {
		if f.Event != nil || !meant(f.Check, f.Reason) {
			return false
		}
		if f.gone = true; !f.UnderLoad {
			f.clean += e.elapsed
			return f.clean >= f.Hold
		}
		if e.loaded {
			f.clean += e.elapsed
		}
		return f.clean >= max(f.Hold, e.duration(cleanUnderLoad))
	})
}

// PassWithout says that no condition of the check holds, as far as can be told
// with some inputs absent. If a finding rests on one of those, nothing ends.
func (e *Exam) PassWithout(absent ...string) {
	for _, f := range e.record.Findings {
		if f.Check == e.check && slices.ContainsFunc(f.Inputs, func(input string) bool { return slices.Contains(absent, input) }) {
			return
		}
	}
	e.Pass()
}

// judgeIf passes or fails one reason. It makes the condition only if it holds, since few ever do.
func (e *Exam) judgeIf(holds bool, reason string, condition func() Condition) {
	if !holds {
		e.Pass(reason)
		return
	}
	c := condition()
	c.Reason = reason
	e.Fail(c)
}

// likeGPUs calls f for each other GPU that is up and has the same model and MIG mode.
func (e *Exam) peerGPUs(f func(*gpu.GPU)) {
	for i := range e.Node.GPUs {
		if g := &e.Node.GPUs[i]; g.UUID != e.GPU.UUID && g.Up() && g.Model == e.GPU.Model && g.Readings.MIGEnabled == e.GPU.Readings.MIGEnabled {
			f(g)
		}
	}
}

// load is how hard a GPU works, from 0 to 1. MIG mode has no utilisation, and there power stands in.
func load(r *gpu.Readings) float64 {
	if v, ok := r.UtilizationRatio.Get(); ok {
		return v
	}
	if limit, ok := r.PowerLimitWatts.Get(); ok {
		return max(r.PowerWatts.Or(0)/limit, r.Activity.GraphicsRatio.Or(0))
	}
	return 0
}

// learn raises a baseline to a value, and returns it.
func (e *Exam) learn(baseline *float64, value float64) float64 {
	if value > *baseline {
		*baseline, e.evaluator.changed = value, true
	}
	return *baseline
}

// seesAllGPUs reports whether a comparison with the other GPUs is complete, and so can end a finding.
func (e *Exam) seesAllGPUs() bool {
	for i := range e.Node.GPUs {
		if g := &e.Node.GPUs[i]; !g.Up() && g.Status != gpu.StatusNoPermission {
			return false
		}
	}
	return true
}
