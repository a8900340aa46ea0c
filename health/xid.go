package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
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

// xidCheck does most of its work in judge.observe, as events come.
var xidCheck = &check{
	name: xid, about: "The driver has reported an Xid that needs a reset or a reboot, or an NVSwitch a fatal SXid.",
	settings: []*Setting{otherXidFor, incidentCount, incidentWindow},
	examine: func(e *Exam) {
		// Programs can cause a 109, so it takes the driver's word to condemn the GPU.
		_, overridden := e.judge.rules.Xids[109]
		if f := e.record.find(xid, "xid_109"); f != nil && !overridden && f.State == Degraded && !f.Event.Unverified && asksForRecovery(&e.GPU.Readings) {
			e.judge.condemn(e.record, f, f.Event.Last)
		}
	},
}

// eventState is the part of a finding that only those of events have.
type eventState struct {
	Count int       `json:"count"`
	Last  time.Time `json:"last"`
	// Unverified is true while any user could have written all its lines.
	Unverified bool `json:"unverified,omitempty"`
	// Passing is true if it ends by itself.
	Passing bool `json:"passing,omitempty"`
	// Bare is true while only events with no sub-code stand behind it, and Hidden while one may yet come.
	Bare   bool `json:"bare,omitempty"`
	Hidden bool `json:"hidden,omitempty"`
	// Relapses is which incident it is, if there have been too many.
	Relapses int `json:"relapses,omitempty"`
}

// observe takes in an event.
func (j *judge) observe(raw gpu.Event) {
	if !j.Cursors.advance(raw.Place) {
		return
	}
	j.dirty = true
	verified := raw.Origin != gpu.OriginLog || j.review
	if raw.Kind == gpu.EventRestart && !raw.Place.EarlierBoot {
		j.repairAll(raw.Time, verified)
	}
	if raw.Kind != gpu.EventXid && raw.Kind != gpu.EventSXid {
		return
	}

	r := j.Node
	if raw.Kind == gpu.EventXid {
		if r = j.recordFor(raw); r != nil && r.Device.HasUUID() {
			raw.UUID = r.Device.UUID
		}
		j.nameProcess(&raw)
	}
	e, class := explain(raw)
	if rule, ok := j.rules.Xids[raw.Code]; ok && raw.Kind == gpu.EventXid && !class.recovered {
		e.State, e.Action, class = rule.State, rule.Action, rule.class()
	}
	if !j.review {
		e.Workloads = j.workloadsHit(raw)
		j.history.add(e, raw.Repeat)
	}
	if r == nil || raw.Place.EarlierBoot || raw.Place.Backlog && !raw.Time.After(r.Repaired) {
		return
	}
	if verified && raw.Kind == gpu.EventXid {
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
	switch {
	case class.recovered:
		j.repair(r, raw.Time, verified)
	case e.State != Healthy && (!raw.Repeat || !class.bare):
		j.raise(r, reason, e, class, raw.Repeat, verified)
	}
}

func (j *judge) raise(r *record, reason string, e Event, c class, repeat, verified bool) {
	f := r.find(xid, reason)
	if f == nil {
		alike := r.count(func(f *finding) bool {
			return f.Event != nil && f.Event.Unverified != verified && (!verified || f.Event.Passing == c.passing)
		})
		if alike >= maxFindings || !verified && alike >= maxUnverified {
			return
		}
		f = &finding{
			Finding: Finding{Check: xid, Reason: reason, State: Degraded, Action: None, Since: e.Time},
			Event:   &eventState{Unverified: true, Passing: true, Bare: true, Hidden: c.bare && !j.review},
		}
		r.Findings = append(r.Findings, f)
		j.changed = j.changed || !f.Event.Hidden
	}
	s, before, wasBefore := f.Event, f.Finding, *f.Event
	if e.Line != "" && !slices.Contains(f.Lines, e.Line) && (verified || s.Unverified || repeat) {
		f.Lines = append(slices.Clone(f.Lines[:min(len(f.Lines), 1)]), e.Line)
	}
	// What anyone could have written must not change what the driver has said.
	if !verified && !s.Unverified {
		return
	}
	if !repeat || s.Count == 0 {
		s.Count++
	}
	if e.Time.After(s.Last) {
		s.Last = e.Time
	}
	if verified && s.Unverified {
		s.Unverified, s.Passing, f.Action = false, true, None
	}
	s.Bare, s.Hidden, s.Passing = s.Bare && c.bare, s.Hidden && c.bare, s.Passing && c.passing
	if e.Action.Compare(f.Action) >= 0 {
		f.Action, f.Message = e.Action, e.Meaning
	}
	if verified && e.State == Unhealthy && f.State != Unhealthy {
		j.condemn(r, f, e.Time)
	}
	j.changed = j.changed || !s.Hidden && (f.Action != before.Action || wasBefore.Hidden || s.Unverified != wasBefore.Unverified)
}

// condemn makes an event's finding unhealthy. Unless one was already, that begins an incident.
func (j *judge) condemn(r *record, f *finding, at time.Time) {
	ongoing := slices.ContainsFunc(r.Findings, func(other *finding) bool { return other.Event != nil && other.State == Unhealthy })
	f.State, j.changed = Unhealthy, true
	if ongoing || r == j.Node {
		return
	}
	window := seconds(24 * 3600 * min(j.rules.setting(xid, incidentWindow), 36500))
	r.Incidents = append(slices.DeleteFunc(r.Incidents, func(t time.Time) bool { return at.Sub(t) > window }), at)
	r.Incidents = r.Incidents[max(0, len(r.Incidents)-100):]
	if float64(len(r.Incidents)) >= j.rules.setting(xid, incidentCount) {
		f.Action, f.Event.Relapses = InspectHardware, len(r.Incidents)
	}
}

// age ends the findings that pass by themselves, and shows those whose sub-code never came.
func (j *judge) age(r *record, now time.Time) {
	j.end(r, func(f *finding) bool {
		s := f.Event
		if s != nil && s.Hidden && now.Sub(f.Since) >= subcodeWait {
			s.Hidden, j.changed = false, true
		}
		return s != nil && s.Passing && !s.Last.IsZero() && now.Sub(s.Last) >= seconds(j.rules.setting(xid, otherXidFor))
	})
}

// sentence is the message of an event's finding.
func (s *eventState) sentence(meaning string) string {
	if s.Count > 1 {
		meaning += fmt.Sprintf(" It was reported %d times.", s.Count)
	}
	if s.Relapses > 0 {
		meaning += fmt.Sprintf(" This is fault number %d of this GPU, with repairs between.", s.Relapses)
	}
	if s.Unverified {
		meaning += " It is known only from a log to which any user can write."
	}
	return meaning
}
