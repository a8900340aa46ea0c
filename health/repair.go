package health

import (
	"math"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/kernlog"
)

// readLag is how much older than its snapshot a reading may be.
const readLag = 5 * time.Second

// end removes the findings that are over.
func (j *evaluator) end(r *record, over func(*finding) bool) {
	r.Findings = slices.DeleteFunc(r.Findings, func(f *finding) bool {
		ended := over(f)
		j.changed = j.changed || ended && (f.Event == nil || !f.Event.Hidden)
		return ended
	})
}

// onReboot ends more than any one of the endings of package kernlog.
const onReboot = ^kernlog.Ending(0)

// repair ends the findings of the events up to a time, except those that need
// a person or another cure. A repair that anyone could have logged ends only such findings.
func (j *evaluator) repair(r *record, how kernlog.Ending, at time.Time, verified bool) {
	before := func(t time.Time) bool { return j.review || !t.After(at) } // A review goes by order alone.
	cured := func(f *finding) bool {
		switch {
		case f.Event == nil || !before(f.Event.Last) || !verified && !f.Event.Unverified:
			return false
		case f.Check == driverLog:
			return how == onReboot || f.endsOn(how)
		}
		return f.Action.Compare(InspectHardware) < 0
	}
	j.end(r, cured)
	if how == kernlog.OnReset {
		// If a line with no address was about another GPU, the driver writes it again.
		j.end(j.Node, func(f *finding) bool { return f.Check == driverLog && cured(f) })
	}
	if verified && before(r.RecoveryAsked) {
		r.RecoveryAsked = time.Time{}
	}
}

func (j *evaluator) repairAll(how kernlog.Ending, at time.Time, verified bool) {
	for _, r := range j.records() {
		j.repair(r, how, at, verified)
		if verified && (j.review || r.Contained.At.Before(at)) {
			r.Contained = containment{}
		}
	}
}

// lastEvent is the time of the newest event behind any finding.
func (j *evaluator) lastEvent() (last time.Time) {
	for _, r := range j.records() {
		for _, f := range r.Findings {
			if f.Event != nil && f.Event.Last.After(last) {
				last = f.Event.Last
			}
		}
	}
	return last
}

// noteBoot must come before any event of a new boot.
func (j *evaluator) noteBoot(id string) {
	if id == "" || id == j.BootID {
		return
	}
	if j.BootID != "" {
		j.repairAll(onReboot, j.lastEvent(), true)
		for _, r := range j.records() {
			// That nothing could be seen in the last boot says nothing of how long that has lasted in this one.
			j.end(r, func(f *finding) bool { return f.State == Unknown })
			r.Repaired, r.RecoveryAsked, r.Joules, r.Contained = time.Time{}, time.Time{}, 0, containment{}
		}
	}
	j.BootID, j.changed = id, true
}

// noteDriver finds reloads of the driver.
func (j *evaluator) noteDriver(s *gpu.Snapshot) {
	if err := s.DriverError; err != nil {
		j.unloaded = j.unloaded || err.Reason == gpu.ReasonDriverNotLoaded
		j.driverSince = time.Time{}
		// The driver may have been back for a while by now, and its events are of the new load.
		if s.DriverTried.After(j.beforeReload) {
			j.beforeReload = s.DriverTried
		}
		return
	}
	if v := s.Driver.Version; v != "" && v != j.DriverVersion {
		j.unloaded = j.unloaded || j.DriverVersion != ""
		j.DriverVersion, j.changed = v, true
	}
	if j.unloaded {
		j.repairAll(kernlog.OnLoad, j.beforeReload, true)
	}
	j.unloaded, j.beforeReload = false, s.Time
	if j.driverSince.IsZero() {
		j.driverSince = s.Time
		for _, r := range j.GPUs {
			r.links = linksUnseen
		}
	}
}

// noteReset finds the two signs by which readings show that a GPU was reset.
func (j *evaluator) noteReset(r *record, readings *gpu.Readings, now time.Time) {
	reset := func(at time.Time) {
		j.repair(r, kernlog.OnReset, at, true)
		r.Repaired, j.dirty = at, true
	}
	switch {
	case needsReset(readings.RecoveryAction):
		j.changed = j.changed || r.RecoveryAsked.IsZero()
		r.RecoveryAsked = now
	case readings.RecoveryAction == gpu.RecoveryNone && !r.RecoveryAsked.IsZero() && now.Sub(r.RecoveryAsked) > readLag:
		// It was reset at some time since it last asked. A fault from later than the next look may be a new one.
		reset(r.RecoveryAsked.Add(min(now.Sub(r.RecoveryAsked)-readLag, judgeEvery)))
	}

	joules, ok := readings.EnergyJoules.Get()
	if !ok {
		return
	}
	// A small step back is a glitch. What the counter has gathered tells how long
	// it can have been running, if the GPU was idle for all that time.
	if joules < 0.9*r.Joules {
		const idleShare = 0.15
		watts := min(readings.PowerWatts.Or(0), idleShare*readings.PowerDefaultLimitWatts.Or(math.Inf(1)))
		running := min(joules/max(watts, 1), now.Sub(r.JoulesAt).Seconds())
		reset(now.Add(-seconds(running)))
	}
	r.Joules, r.JoulesAt = joules, now
}

// clear ends all findings of a record, on an operator's word, and has its baselines learnt anew.
func (j *evaluator) clear(r *record, now time.Time) {
	g := j.latest.Find(r.Device.UUID)
	unseen := j.latest.Paused || g != nil && !g.Up()
	j.end(r, func(f *finding) bool {
		if f.Event != nil {
			return true
		}
		// What still holds comes back at the next exam, without having to last anew.
		r.notHolding(f.Check, f.Reason)
		r.holding = append(r.holding, holding{f.Check, f.Reason, f.Since, now})
		// With no exam to come, what held at the last one stays until its first good reading.
		f.UnderLoad, f.Hold = false, 0
		return f.gone || !unseen
	})
	r.Baseline, r.Repaired, j.changed = baseline{MIG: r.Baseline.MIG}, now, true
	r.corrected, r.slowed, r.replays, r.linkErrors = window{}, window{}, window{}, window{}
}
