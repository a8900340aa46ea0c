package api

import (
	"slices"
	"time"

	"github.com/gputl/gputl/health"
)

// TokenHeader carries the token for the routes that change things.
const TokenHeader = "X-Gputl-Token"

// Health is the answer to GET /health.
type Health struct {
	Status string        `json:"status"`
	State  health.State  `json:"state"`
	Action health.Action `json:"action"`
	Paused bool          `json:"paused"`
}

// CheckList is the answer to GET /api/v1/healthchecks.
type CheckList struct {
	Checks []Check `json:"checks"`
}

// Check describes a health check.
type Check struct {
	Name        string             `json:"name"`
	Description string             `json:"description"`
	Settings    map[string]float64 `json:"settings"`
	// Rationale says, for each setting, why its default is what it is.
	Rationale map[string]string `json:"rationale"`
	Enabled   bool              `json:"enabled"`
	Shadow    bool              `json:"shadow"`
}

// ChecksOf returns checks as the API shows them.
func ChecksOf(infos []health.CheckInfo) (list CheckList) {
	for _, info := range infos {
		c := Check{info.Name, info.Description, map[string]float64{}, map[string]string{}, !info.Disabled, info.Shadow}
		for _, s := range info.Settings {
			c.Settings[s.Name], c.Rationale[s.Name] = s.Value, s.Rationale
		}
		list.Checks = append(list.Checks, c)
	}
	return list
}

// EventPage is the answer to GET /api/v1/events.
type EventPage struct {
	// Events has the newest first.
	Events []health.Event `json:"events"`
	// Next, unless it is 0, is the "before" that gets the next page.
	Next uint64 `json:"next,omitempty"`
}

// PauseRequest is the body of POST /api/v1/pause.
type PauseRequest struct {
	Seconds float64 `json:"seconds"`
}

// Pause is the answer to POST /api/v1/pause and /api/v1/resume.
type Pause struct {
	Paused bool      `json:"paused"`
	Until  time.Time `json:"until,omitzero"`
}

// FaultRequest is the body of POST /api/v1/sim/fault/{id}.
type FaultRequest struct {
	Kind string `json:"kind"`
}

// ListOf returns a report as the API shows it, with or without all that names a process.
func ListOf(r *health.Report, showProcesses bool) GPUList {
	s := r.Snapshot
	list := GPUList{Driver: driverOf(s), Node: verdictOf(r.Node, showProcesses), GPUs: make([]GPU, len(s.GPUs))}
	for i := range s.GPUs {
		list.GPUs[i] = gpuOf(r, &s.GPUs[i], showProcesses)
	}
	return list
}

func verdictOf(v health.Verdict, showProcesses bool) health.Verdict {
	if !showProcesses {
		v.Findings, v.Shadow = withoutLines(v.Findings), withoutLines(v.Shadow)
	}
	return v
}

func withoutLines(findings []health.Finding) []health.Finding {
	findings = slices.Clone(findings)
	for i := range findings {
		findings[i].Lines = nil
	}
	return findings
}

// SlurmOutcome is the body and the answer of POST /api/v1/slurm/outcome.
type SlurmOutcome struct {
	DrainRefused bool `json:"drain_refused"`
}
