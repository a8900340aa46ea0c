package policy

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// bounds hold for one call.
type bounds struct {
	steps uint64
	time  time.Duration
}

// limits hold for a round, which is all site checks of one judgement, or all pools and advice.
type limits struct {
	call  bounds
	round time.Duration
}

var (
	// A round ends within 115 ms, and a verdict waits for two at worst.
	live = limits{bounds{500_000, 40 * time.Millisecond}, 60 * time.Millisecond}
	// patient is for where no verdict waits, so that a slow machine fails no test.
	patient    = limits{bounds{live.call.steps, 2 * time.Second}, 10 * time.Second}
	loadBounds = bounds{10_000_000, 5 * time.Second}
)

const (
	// quickSteps is what each call gets before any gets more, so that those that loop cannot starve the rest.
	quickSteps = 5_000
	// grace lets a call end that was only held up with the whole process, as by a CPU quota.
	grace = 5 * time.Millisecond
)

// A rule is a pool, a check or a piece of advice.
type rule struct {
	name string
	// function is nil for a pool, which has two.
	function *starlark.Function
	at       syntax.Position
	// slow is true if it ran out of time when it was last called, and stuck if that call has not ended even yet.
	slow, stuck atomic.Bool
	// overran is when it last met a call's full bounds, in Unix nanoseconds.
	overran atomic.Int64
}

// A call is one rule's look at one GPU.
type call struct {
	rule *rule
	// run may be left behind or repeated, so it must change nothing. done takes its result.
	run  func(*starlark.Thread) (any, error)
	done func(result any, err error)
}

// runAll makes the calls of one round. Each is done exactly once.
func (p *Policy) runAll(calls []call) {
	w := worker{print: p.print}
	defer w.stop()
	// The longest call that succeeds is not charged, since that may be the time for which the process stood still.
	var spent, forgiven time.Duration
	try := func(c call, steps uint64) (again bool) {
		var result any
		var err error
		left := p.limits.round - spent + forgiven
		switch {
		case c.rule.stuck.Load():
			err = errors.New("an earlier call takes too long, and has not ended")
		case left <= 0:
			err = errors.New("it was not called, because rules have used up the time")
		default:
			began := time.Now()
			var over overrun
			result, over, err = w.run(bounds{steps, min(p.limits.call.time, left)}, &c.rule.stuck, c.run)
			took := time.Since(began)
			if spent += took; over == withinBounds {
				forgiven = max(forgiven, took)
			}
			if c.rule.slow.Store(over == outOfTime); over == outOfSteps && steps < p.limits.call.steps {
				return true
			}
			if over == outOfSteps || over == outOfTime && left >= p.limits.call.time {
				c.rule.overran.Store(time.Now().UnixNano())
			}
		}
		if err != nil {
			err = c.rule.place(p.program.locate(err))
			p.failed(c.rule.name, err)
		}
		c.done(result, err)
		return false
	}

	var long []call
	for _, c := range calls {
		if c.rule.slow.Load() || try(c, quickSteps) {
			long = append(long, c)
		}
	}
	// The rule that has gone longest without an overrun is next.
	for len(long) > 0 {
		next := 0
		for i, c := range long {
			if c.rule.overran.Load() < long[next].rule.overran.Load() {
				next = i
			}
		}
		try(long[next], p.limits.call.steps)
		long = slices.Delete(long, next, next+1)
	}
}

// place gives an error that has no place that of the rule's declaration.
func (r *rule) place(err error) error {
	if placed := new(*placedError); errors.As(err, placed) {
		return err
	}
	return errorAt(r.at, "%s: %v", r.name, err)
}

// invoke calls a policy's function with a gpu, and with a node if it takes one. It must return a T or None.
func invoke[T starlark.Value](t *starlark.Thread, f *starlark.Function, want string, args ...starlark.Value) (result T, err error) {
	// A second parameter with a default is the policy's own, as in lambda gpu, limit = limit.
	if positional(f) == 1 && !f.HasVarargs() || positional(f) > 1 && f.ParamDefault(1) != nil && !isNamed(f, 1, "node") {
		args = args[:1]
	}
	v, err := starlark.Call(t, f, args, nil)
	if err != nil || v == starlark.None {
		return result, err
	}
	result, ok := v.(T)
	if !ok {
		return result, errorAt(f.Position(), "%s returned a %s; it must return %s or None", f.Name(), v.Type(), want)
	}
	return result, nil
}

func isNamed(f *starlark.Function, param int, name string) bool {
	own, _ := f.Param(param)
	return own == name
}
