package optimize

import (
	"slices"

	"github.com/gputl/gputl/internal/api"
)

const (
	journalVersion = 1
	maxHistory     = 1000
)

// A journal is the stored record of changes. It is never modified once it is shared.
type journal struct {
	// Standing has one step for each setting that a revert would restore. The step's From is the value before the
	// first change, and its To is the value of the latest.
	Standing []api.Step `json:"standing"`
	// History has the latest steps that were tried, oldest first.
	History []api.Step `json:"history"`
}

// standingChange returns the zero Step if the setting has no change to revert.
func (j *journal) standingChange(uuid, setting string) api.Step {
	for _, step := range j.Standing {
		if step.UUID == uuid && step.Setting == setting {
			return step
		}
	}
	return api.Step{}
}

// with returns a copy of the journal with one more step that was tried.
func (j *journal) with(step api.Step) *journal {
	dropped := max(0, len(j.History)+1-maxHistory)
	next := &journal{Standing: j.Standing, History: append(slices.Clone(j.History[dropped:]), step)}
	if step.Status == api.StepFailed {
		return next
	}

	earlier := j.standingChange(step.UUID, step.Setting)
	next.Standing = slices.DeleteFunc(slices.Clone(j.Standing), func(other api.Step) bool { return other == earlier })
	if step.Status == api.StepReverted || step.Status == api.StepSkipped {
		return next
	}
	if earlier.UUID != "" {
		step.From = earlier.From
	}
	next.Standing = append(next.Standing, step)
	return next
}
