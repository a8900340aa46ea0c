package api

import (
	"time"

	"github.com/gputl/gputl/collector/gpu"
)

// OptimizeRequest is the body of POST /api/v1/optimize/apply and /revert.
type OptimizeRequest struct {
	// GPUID, if set, limits the changes to one GPU.
	GPUID ID `json:"gpu_id,omitempty"`
}

// Optimization is the answer of the routes under /api/v1/optimize.
type Optimization struct {
	AllowApply bool `json:"allow_apply"`
	// Steps are the plan, or what became of each step.
	Steps []Step `json:"steps"`
	// Standing holds the changes that are in force, which a revert would undo.
	Standing []Step `json:"standing"`
	// History holds the record of changes, oldest first.
	History []Step `json:"history"`
}

// A Step is one change of one setting, or a piece of advice that changes none.
type Step struct {
	UUID    string `json:"uuid"`
	Rule    string `json:"rule"`
	Message string `json:"message"`
	// Setting names the one field that From and To can have.
	Setting string       `json:"setting"`
	From    gpu.Settings `json:"from"`
	To      gpu.Settings `json:"to"`
	Status  StepStatus   `json:"status"`
	// Note says why a step differs from the advice, is skipped, or has failed.
	Note string    `json:"note"`
	Time time.Time `json:"time,omitzero"`
}

// StepStatus says what has become of a Step.
type StepStatus string

// The statuses of a step in a plan, and then of one that was tried.
const (
	StepPlanned   StepStatus = "planned"
	StepUnchanged StepStatus = "unchanged"
	StepSkipped   StepStatus = "skipped"

	StepApplied  StepStatus = "applied"
	StepReverted StepStatus = "reverted"
	StepFailed   StepStatus = "failed"
	// StepUnconfirmed means that the change was begun, but the driver's answer is not known.
	StepUnconfirmed StepStatus = "unconfirmed"
)
