package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/kernlog"
)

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

// isVerified reports whether an event is taken at its word, which one that any user could have logged is not.
func (j *evaluator) isVerified(e gpu.Event) bool { return e.Origin != gpu.OriginLog || j.review }

// observe takes in an event.
func (j *evaluator) observe(raw gpu.Event) {
	if !j.Cursors.advance(raw.Place) {
		return
	}
	j.dirty = true
	verified := j.isVerified(raw)
	switch row := rowOf(raw); {
	case raw.Kind == gpu.EventRestart && raw.Place.EarlierBoot:
	case raw.Kind == gpu.EventRestart && raw.Reason == kernlog.DriverLoaded:
		j.repairAll(kernlog.OnLoad, raw.Time, verified)
	case raw.Kind == gpu.EventRestart:
		j.repairAll(onReboot, raw.Time, verified)
	case raw.Kind == gpu.EventXid, raw.Kind == gpu.EventSXid:
		j.observeXid(raw, verified)
	case row != nil:
		j.observeMessage(raw, row, verified)
	}
}

// raise begins the finding of an event, or adds the event to the one that there is.
func (j *evaluator) raise(r *record, check, reason string, e Event, c class, verified bool) {
	f := r.find(check, reason)
	if f == nil {
		if !j.makeRoom(r, c, verified) {
			return
		}
		f = &finding{
			Finding: Finding{Check: check, Reason: reason, State: Degraded, Action: None, Since: e.Time},
			Event:   &eventState{Unverified: true, Passing: true, Bare: true, Hidden: c.bare && !j.review},
		}
		r.Findings = append(r.Findings, f)
		j.changed = j.changed || !f.Event.Hidden
	}
	s, before, wasBefore := f.Event, f.Finding, *f.Event
	if e.Line != "" && !slices.Contains(f.Lines, e.Line) && (verified || s.Unverified || c.repeat) {
		f.Lines = append(slices.Clone(f.Lines[:min(len(f.Lines), 1)]), e.Line)
	}
	// What anyone could have written must not change what the driver has said.
	if !verified && !s.Unverified {
		return
	}
	if !c.repeat || s.Count == 0 {
		s.Count++
	}
	if e.Time.After(s.Last) {
		s.Last = e.Time
	}
	f.answeringSince = time.Time{}
	if verified && s.Unverified {
		s.Unverified, s.Passing, f.Action = false, true, None
	}
	s.Bare, s.Hidden, s.Passing = s.Bare && c.bare, s.Hidden && c.bare, s.Passing && c.passing
	if e.Action.Compare(f.Action) >= 0 {
		f.Action, f.Message = e.Action, e.Meaning
	}
	if verified && e.State.Compare(f.State) > 0 {
		j.worsen(r, f, e.State, e.Time)
	}
	j.changed = j.changed || !s.Hidden && (f.Action != before.Action || wasBefore.Hidden || s.Unverified != wasBefore.Unverified)
}

// makeRoom reports whether a record can take one more finding of an event. At the limit, the mildest gives way to a graver one.
func (j *evaluator) makeRoom(r *record, c class, verified bool) bool {
	limit := maxUnverified
	if verified {
		limit = maxFindings
	}
	alike := slices.DeleteFunc(slices.Clone(r.Findings), func(f *finding) bool {
		return f.Event == nil || f.Event.Unverified == verified || verified && f.Event.Passing != c.passing
	})
	if len(alike) < limit {
		return true
	}
	classOf := func(f *finding) class { return class{state: f.State, action: f.Action, passing: f.Event.Passing} }
	mildest := slices.MinFunc(alike, func(a, b *finding) int { return classOf(a).compare(classOf(b)) })
	if !verified {
		c.state = Degraded
	}
	if c.compare(classOf(mildest)) <= 0 {
		return false
	}
	j.end(r, func(f *finding) bool { return f == mildest })
	return true
}

// worsen raises the state of an event's finding. A GPU's first unhealthy Xid since a repair begins an incident.
func (j *evaluator) worsen(r *record, f *finding, state State, at time.Time) {
	ongoing := slices.ContainsFunc(r.Findings, func(other *finding) bool { return other.Check == xid && other.State == Unhealthy })
	f.State, j.changed = state, true
	// That nvidia-imex has stopped says nothing of the GPU.
	if ongoing || f.isRecoveryWithoutReset() || r == j.Node || f.Check != xid {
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
func (j *evaluator) age(r *record, now time.Time) {
	j.end(r, func(f *finding) bool {
		s := f.Event
		if s == nil {
			return false
		}
		if s.Hidden && now.Sub(f.Since) >= subcodeWait {
			s.Hidden, j.changed = false, true
		}
		lasts := otherXidFor
		if f.Check == driverLog {
			lasts = logQuietFor
		}
		return s.Passing && !s.Last.IsZero() && now.Sub(s.Last) >= seconds(j.rules.setting(f.Check, lasts))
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
