package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/kernlog"
)

var (
	logQuietFor = &Setting{"quiet_seconds", 3600, "A fault that the GPU survived deserves a look, but should not mark it for good."}
	answerFor   = &Setting{"answering_seconds", 120, "A line that names no GPU is outweighed once all GPUs have answered for this long without another."}
)

const driverLog = "driver_log"

// driverLogCheck does most of its work in judge.observeMessage, as lines come. Its rules are the rows of package kernlog.
var driverLogCheck = &check{
	name: driverLog, about: "A log shows a fault that has no Xid, such as a GPU that did not start or a driver that cannot work.",
	settings: []*Setting{logQuietFor, answerFor}, replaceable: true,
	examine: func(e *Exam) {
		e.evaluator.end(e.record, func(f *finding) bool {
			return f.endsOn(kernlog.OnAnswer) && (e.evaluator.review || e.Node.Time.Sub(f.Event.Last) > readLag)
		})
	},
}

// row returns the row behind a finding of this check, or nil.
func (f *finding) row() *kernlog.Row {
	if f.Check != driverLog || f.Event == nil {
		return nil
	}
	return kernlog.RowNamed(f.Reason)
}

func (f *finding) endsOn(ending kernlog.Ending) bool {
	row := f.row()
	return row != nil && row.Ends&ending != 0
}

// rowOf returns the row behind an event, or nil.
func rowOf(e gpu.Event) *kernlog.Row {
	switch e.Kind {
	case gpu.EventInitFailed:
		return kernlog.RowNamed(cmp.Or(e.Reason, kernlog.InitFailed))
	case gpu.EventMessage:
		return kernlog.RowNamed(e.Reason)
	}
	return nil
}

func classOfRow(row *kernlog.Row) class {
	if !row.IsFault() {
		return ignore
	}
	return class{state: State(row.State), action: Action(row.Action), passing: row.Ends&kernlog.OnQuiet != 0}
}

// observeMessage takes in a line that has a row.
func (j *evaluator) observeMessage(raw gpu.Event, row *kernlog.Row, verified bool) {
	if raw.Place.EarlierBoot || !slices.ContainsFunc(j.builtIn, func(c *check) bool { return c.name == driverLog }) {
		return
	}
	if !row.IsFault() {
		j.resolve(row.Resolves, verified)
		return
	}
	r := j.Node
	if raw.PCIBusID != "" {
		r = cmp.Or(j.recordFor(raw), j.Node)
	}
	if j.isOver(raw, row, r) || j.isExplained(row, r, verified) {
		return
	}
	e, class := explain(raw)
	j.raise(r, driverLog, row.Name, e, class, verified)
}

func (j *evaluator) resolve(reasons []string, verified bool) {
	for _, r := range j.records() {
		j.end(r, func(f *finding) bool {
			return f.row() != nil && slices.Contains(reasons, f.Reason) && (verified || f.Event.Unverified)
		})
	}
}

// isOver reports whether a line is older than what would have ended its finding.
func (j *evaluator) isOver(raw gpu.Event, row *kernlog.Row, r *record) bool {
	if !raw.Place.Backlog {
		return false
	}
	repairedSince := func(r *record) bool { return !raw.Time.After(r.Repaired) }
	if repairedSince(r) {
		return true
	}
	if r == j.Node {
		return row.Ends&kernlog.OnReset != 0 && slices.ContainsFunc(j.GPUs, repairedSince)
	}
	if j.latest == nil || row.Ends&kernlog.OnAnswer == 0 {
		return false
	}
	g := j.latest.Find(raw.PCIBusID)
	return g != nil && g.Up() && j.latest.Time.Sub(raw.Time) > readLag
}

// isExplained reports whether another finding accounts for a line. The driver writes vague lines, most with no address,
// at every call to a broken GPU, and the node must not keep them when that GPU has been repaired.
func (j *evaluator) isExplained(row *kernlog.Row, r *record, verified bool) bool {
	explains := func(f *finding) bool {
		if f.Event != nil && (f.Event.Hidden || verified && f.Event.Unverified) {
			return false
		}
		cause := f.row()
		switch {
		case cause == row:
			return r == j.Node
		case row.StopsStart:
			return row.Vague && cause != nil && cause.StopsStart && !cause.Vague && r != j.Node
		}
		isGrave := f.State == Unhealthy || f.Event != nil && f.Event.Unverified
		if !isGrave || f.Action.Compare(Action(row.Action)) < 0 || row.Ends&kernlog.OnReset == 0 {
			return false
		}
		// The cause must last for as long as the line's own finding would, or the line would be lost when it passes.
		switch {
		case f.Event != nil:
			passes := f.Event.Passing || f.endsOn(kernlog.OnAnswer) && row.Ends&kernlog.OnAnswer == 0
			return !passes && (r == j.Node || cause == nil || !cause.Vague)
		case f.Check == presence:
			return r == j.Node && row.Ends&kernlog.OnAnswer != 0
		}
		return r == j.Node && f.Check == recovery
	}
	hasCause := func(r *record) bool { return slices.ContainsFunc(r.Findings, explains) }
	if r == j.Node {
		return row.About == kernlog.AboutGPU && slices.ContainsFunc(j.GPUs, hasCause)
	}
	return row.Vague && hasCause(r)
}

// endExplainedLines ends the findings whose cause came after them.
func (j *evaluator) endExplainedLines() {
	for _, r := range j.records() {
		var explained []*finding
		for _, f := range r.Findings {
			if row := f.row(); row != nil && j.isExplained(row, r, !f.Event.Unverified) {
				explained = append(explained, f)
			}
		}
		j.end(r, func(f *finding) bool { return slices.Contains(explained, f) })
	}
}

// examineNodeLines ends the node's findings that the readings contradict.
func examineNodeLines(e *Exam) {
	driverAnswers := slices.ContainsFunc(e.Node.GPUs, func(g gpu.GPU) bool { return g.Up() })
	e.evaluator.end(e.record, func(f *finding) bool {
		if !f.endsOn(kernlog.OnAnswer) {
			return false
		}
		aboutDriver := f.row().About == kernlog.AboutNode
		if e.evaluator.review {
			return aboutDriver && driverAnswers // A report cannot show that no GPU is missing from it.
		}
		if !driverAnswers || !aboutDriver && !e.seesAllGPUs() {
			f.answeringSince = time.Time{}
			return false
		}
		f.answeringSince = cmp.Or(f.answeringSince, e.Node.Time)
		return e.Node.Time.Sub(f.answeringSince) >= e.duration(answerFor)
	})
}

// causeOfNoStart returns the finding that says why a GPU did not start, or nil.
func (r *record) causeOfNoStart() *finding {
	for _, f := range r.Findings {
		if row := f.row(); row != nil && row.StopsStart && !f.Event.Unverified {
			return f
		}
	}
	return nil
}
