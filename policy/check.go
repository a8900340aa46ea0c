package policy

import (
	"cmp"
	"strings"

	"go.starlark.net/starlark"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
)

// A siteCheck is what health_check declares.
type siteCheck struct {
	rule
	condition health.Condition
}

// A checkRound calls all checks on all GPUs when the first is asked for, so that they can share one limit.
type checkRound struct {
	policy *Policy
	of     *gpu.Snapshot
	// results has nothing for a call that failed.
	results map[checkKey]checkResult
}

type checkKey struct {
	check *siteCheck
	gpu   *gpu.GPU
}

type checkResult struct {
	finding *finding // Nil if all is well.
	inputs
}

func (r *checkRound) run(s *gpu.Snapshot) {
	r.of, r.results = s, map[checkKey]checkResult{}
	var calls []call
	for i := range s.GPUs {
		for _, c := range r.policy.checks {
			if !s.GPUs[i].Up() || r.policy.rules.Tunings[c.name].Disabled {
				continue
			}
			calls = append(calls, call{&c.rule, func(t *starlark.Thread) (any, error) {
				node := &nodeView{hostname: r.policy.hostname, snapshot: s, seen: &inputs{own: &s.GPUs[i]}}
				found, err := invoke[*finding](t, c.function, "degraded(...), unhealthy(...)", node.gpu(i), node)
				return checkResult{found, *node.seen}, err
			}, func(result any, err error) {
				if err == nil {
					r.results[checkKey{c, &s.GPUs[i]}] = result.(checkResult)
				}
			}})
		}
	}
	r.policy.runAll(calls)
}

// A boundCheck is a siteCheck as a health.Check.
type boundCheck struct {
	*siteCheck
	round *checkRound
}

func (c boundCheck) Name() string { return c.name }

func (c boundCheck) Description() string {
	return shortened(cmp.Or(strings.TrimSpace(c.function.Doc()), "A site check, declared at "+c.at.String()+"."))
}

func (c boundCheck) Examine(e *health.Exam) {
	if c.round.of != e.Node {
		c.round.run(e.Node)
	}
	switch result, ok := c.round.results[checkKey{c.siteCheck, e.GPU}]; {
	case !ok: // It neither condemns a GPU nor clears one.
	case result.finding == nil:
		e.PassWithout(result.absent...)
	default:
		condition, f := c.condition, result.finding
		condition.State, condition.Action, condition.Message, condition.Inputs = f.state, f.action, f.message, result.present
		e.Fail(condition)
	}
}
