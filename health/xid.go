package health

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/kernlog"
)

var (
	otherXidFor    = &Setting{"other_code_seconds", 3600, "A code with no known cure deserves a look, but should not mark a GPU for good."}
	incidentCount  = &Setting{"incidents", 3, "A fault that has come back after two repairs will come back again."}
	incidentWindow = &Setting{"incident_days", 14, "Faults further apart than this are within the normal rate of a large cluster."}
)

const (
	xid = "xid"
	// subcodeWait is how long the log's line, which has the sub-code, gets to follow NVML's bare event.
	subcodeWait = 2 * time.Second
)

// xidCheck does most of its work in judge.observeXid, as events come.
var xidCheck = &check{
	name: xid, about: "The driver has reported an Xid that needs a reset or a reboot, or an NVSwitch a fatal SXid.",
	settings: []*Setting{otherXidFor, incidentCount, incidentWindow},
	examine: func(e *Exam) {
		// Programs can cause a 109, so it takes the driver's word to condemn the GPU.
		_, overridden := e.evaluator.rules.Xids[109]
		if f := e.record.find(xid, "xid_109"); f != nil && !overridden && f.State == Degraded && !f.Event.Unverified && needsReset(e.GPU.Readings.RecoveryAction) {
			e.evaluator.worsen(e.record, f, Unhealthy, f.Event.Last)
		}
	},
}

// observeXid takes in an Xid or an SXid.
func (j *evaluator) observeXid(raw gpu.Event, verified bool) {
	r := j.Node
	if raw.Kind == gpu.EventXid {
		if j.latest == nil && !j.review && raw.PCIBusID == "" && j.byUUID(raw.UUID) == nil && len(j.unplaced) < maxRecords {
			j.unplaced = append(j.unplaced, raw)
			return
		}
		// With no room for another GPU, the fault is still the node's.
		r = cmp.Or(j.recordFor(raw), j.Node)
		if r.Device.HasUUID() {
			raw.UUID = r.Device.UUID
		}
		j.nameProcess(&raw)
	}
	e, class := explain(raw)
	if rule, ok := j.rules.Xids[raw.Code]; ok && raw.Kind == gpu.EventXid && !class.recovered {
		e.State, e.Action, class = rule.State, rule.Action, rule.class()
	}
	if !j.review {
		e.Workloads = j.workloadsHit(raw, e.State)
		j.history.add(e, raw.Repeat)
	}
	if raw.Place.EarlierBoot || raw.Place.Backlog && !raw.Time.After(r.Repaired) {
		return
	}
	if verified && r != j.Node {
		r.noteXid(raw)
	}

	reason := fmt.Sprintf("%s_%d", e.Kind, e.Code)
	f := r.find(xid, reason)
	if raw.Repeat && verified && !class.bare && f != nil && f.Event.Bare {
		// The line says what the bare event could not.
		f.Event.Count, f.Since = f.Event.Count-1, raw.Time
		j.end(r, func(other *finding) bool { return other == f && f.Event.Count <= 0 })
		raw.Repeat = false
	}
	class.repeat = raw.Repeat
	switch {
	case class.recovered:
		j.noteRecovered(r, raw, verified)
	case e.State != Healthy && (!raw.Repeat || !class.bare):
		j.raise(r, xid, reason, e, class, verified)
	}
}

// noteRecovered takes in an Xid 154 that says that the driver no longer asks for recovery.
func (j *evaluator) noteRecovered(r *record, raw gpu.Event, verified bool) {
	if before, _ := recoveryIn(raw.Detail); needsReset(before) {
		j.repair(r, kernlog.OnReset, raw.Time, verified)
	}
	j.endRecoveryWithoutReset(r, func(f *finding) bool { return verified || f.Event.Unverified })
}
