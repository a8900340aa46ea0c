package api

import (
	"slices"

	"github.com/gputl/gputl/internal/optimize"
	"github.com/gputl/gputl/policy"
)

// Policy is the state of the policy.
type Policy struct {
	// Error, if set, says why the folder is not in force.
	Error string        `json:"error,omitempty"`
	Pools []policy.Pool `json:"pools"`
	// Failures are of the rules that have failed since it was loaded.
	Failures []policy.Failure `json:"failures,omitempty"`
}

// Pool returns the pool with a name, or nil. The Policy may be nil.
func (p *Policy) Pool(name string) *policy.Pool {
	if i := slices.Index(p.PoolNames(), name); i >= 0 {
		return &p.Pools[i]
	}
	return nil
}

// PoolNames lists the pools. The Policy may be nil.
func (p *Policy) PoolNames() (names []string) {
	for i := 0; p != nil && i < len(p.Pools); i++ {
		names = append(names, p.Pools[i].Name)
	}
	return names
}

// AddDecision adds pools and advice to a list.
func (l *GPUList) AddDecision(d *policy.Decision) {
	l.Policy = &Policy{Pools: d.Pools}
	for i := range l.GPUs {
		if outcome, ok := d.GPUs[l.GPUs[i].UUID]; ok {
			l.GPUs[i].Policy = &outcome
		}
	}
}

// OptimizeRequest is the body of POST /api/v1/optimize/apply and /revert.
type OptimizeRequest struct {
	// GPUID, if set, leaves the other GPUs alone.
	GPUID ID `json:"gpu_id,omitempty"`
}

// Optimization is the answer of the routes under /api/v1/optimize.
type Optimization struct {
	AllowApply bool `json:"allow_apply"`
	// Steps are the plan, or what became of each step.
	Steps    []optimize.Step `json:"steps"`
	Standing []optimize.Step `json:"standing"`
	History  []optimize.Step `json:"history"`
}

// EligibleFor names the pools that the GPU is eligible for.
func (g *GPU) EligibleFor() (pools []string) {
	for i := 0; g.Policy != nil && i < len(g.Policy.Pools); i++ {
		if a := g.Policy.Pools[i]; a.Eligible {
			pools = append(pools, a.Pool)
		}
	}
	return pools
}
