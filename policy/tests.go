package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
)

// A TestResult is the outcome of one test function, or of a test file that could not be run.
type TestResult struct {
	File string `json:"file"`
	Name string `json:"name"`
	// Error is "" if it passed.
	Error   string   `json:"error"`
	Printed []string `json:"printed,omitempty"`
}

var testBounds = bounds{100_000_000, 5 * time.Minute}

// Test runs the test_ functions of the policy's *_test.gsky files. A made-up
// GPU starts as what sound returns for its model. It must not overlap another call of the Policy.
func (p *Policy) Test(sound func(model string) gpu.GPU) (results []TestResult) {
	t := &tester{policy: p, sound: sound}
	names := with(p.program.names, map[string]builtin{
		"fake_gpu": t.fakeGPU, "judge": t.judge, "judge_node": t.judge,
		"assert_eq": assertTwo, "assert_ne": assertTwo, "assert_in": assertTwo, "assert_not_in": assertTwo, "assert_true": assertTrue,
	})
	run := func(file, name string, f func(*starlark.Thread) (any, error)) (any, TestResult) {
		result := TestResult{File: p.program.folder.path(file), Name: name}
		var printed []string
		v, over, err := p.once(testBounds, func(thread *starlark.Thread) (any, error) {
			thread.Print = func(_ *starlark.Thread, text string) {
				printed = append(printed[:min(len(printed), 100)], shortened(text))
			}
			return f(thread)
		})
		if err != nil {
			result.Error = p.program.locate(err).Error()
		}
		if over != outOfTime {
			result.Printed = printed
		}
		return v, result
	}

	for _, file := range p.program.folder.tests {
		v, loaded := run(file, "", func(thread *starlark.Thread) (any, error) { return p.program.run(thread, file, names) })
		globals, _ := v.(starlark.StringDict)
		tests := testsOf(globals)
		if loaded.Error == "" && len(tests) == 0 {
			loaded.Error = loaded.File + ": it has no function whose name starts with test_"
		}
		if loaded.Error != "" {
			results = append(results, loaded)
		}
		for _, name := range tests {
			_, result := run(file, name, func(thread *starlark.Thread) (any, error) { return starlark.Call(thread, globals[name], nil, nil) })
			results = append(results, result)
		}
	}
	return results
}

// testsOf returns the names of the tests, in the order of the file.
func testsOf(globals starlark.StringDict) []string {
	lines := map[string]int32{}
	for name, v := range globals {
		if f, ok := v.(*starlark.Function); ok && strings.HasPrefix(name, "test_") {
			lines[name] = f.Position().Line
		}
	}
	return slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(lines))), func(a, b string) int { return int(lines[a] - lines[b]) })
}

type tester struct {
	policy *Policy
	sound  func(model string) gpu.GPU
}

// maxLasting keeps a test to seconds.
const maxLasting = 48 * time.Hour

// judge takes made-up GPUs through the real checks and the policy. As judge_node it takes many, and returns the node.
func (t *tester) judge(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	a := arguments{b.Name(), args, kwargs}
	p := *t.policy
	p.hostname = "node1"
	s := &gpu.Snapshot{Time: time.Now(), Driver: gpu.Driver{Source: "test", Version: "580.105.08"}}
	fakes := make([]*fakeGPU, 1)
	first := []any{"gpu", &fakes[0]}
	if b.Name() == "judge_node" {
		first = []any{"gpus", listOf(&fakes, func(into **fakeGPU) unpacker {
			return func(v starlark.Value) error { return starlark.UnpackArg(v, into) }
		})}
	}
	var lasting time.Duration
	if err := a.unpack(append(first, "lasting??", duration(&lasting), "hostname??", &p.hostname, "driver_version??", &s.Driver.Version)...); err != nil {
		return nil, err
	}
	if lasting > maxLasting || len(fakes) > 128 {
		return nil, fmt.Errorf("%s: the most is 128 GPUs for 2 days", b.Name())
	}

	var failure error
	p.failed = func(rule string, err error) {
		if failure == nil {
			failure = fmt.Errorf("rule %s failed: %s", rule, err.Error())
		}
	}
	events := assemble(s, fakes)
	report, err := health.Rehearse(s, events, lasting, health.WithRules(p.HealthRules()))
	if err != nil {
		return nil, err
	}
	node := &nodeView{hostname: p.hostname, snapshot: report.Snapshot, report: report, decision: p.Decide(report)}
	if b.Name() == "judge_node" {
		return node, failure
	}
	return node.gpu(0), failure
}

// outcomeFields are those that a GPU has only after a test has had it judged.
var outcomeFields = map[string]func(Outcome) starlark.Value{
	"pools": func(o Outcome) starlark.Value {
		eligible := slices.DeleteFunc(slices.Clone(o.Pools), func(a Admission) bool { return !a.Eligible })
		return list(eligible, func(a Admission) starlark.Value { return starlark.String(a.Pool) })
	},
	"refusals": func(o Outcome) starlark.Value {
		refusals := starlark.NewDict(0)
		for _, a := range o.Pools {
			if !a.Eligible {
				_ = refusals.SetKey(starlark.String(a.Pool), starlark.String(strings.Join(a.Reasons, "; "))) // A string can always be a key.
			}
		}
		return refusals
	},
	"advice": func(o Outcome) starlark.Value {
		advice := starlark.NewDict(0)
		for _, a := range o.Advice {
			_ = advice.SetKey(starlark.String(a.Rule), adviceView(a)) // As above.
		}
		return advice
	},
}

// members returns the indexes of each pool's GPUs, best first.
func (n *nodeView) members() starlark.Value {
	pools := starlark.NewDict(0)
	for _, p := range n.decision.Pools {
		indexes := list(p.Members, func(uuid string) starlark.Value { return optionalInt(n.snapshot.Find(uuid).Index) })
		_ = pools.SetKey(starlark.String(p.Name), indexes) // A string can always be a key.
	}
	return pools
}

func adviceView(a Advice) starlark.Value {
	fields := starlark.StringDict{
		"message": starlark.String(a.Message), "power_limit_watts": optionalFloat(a.Settings.PowerLimitWatts),
		"persistence_mode": starlark.None, "locked_clocks_mhz": starlark.None,
	}
	if on, ok := a.Settings.PersistenceMode.Get(); ok {
		fields["persistence_mode"] = starlark.Bool(on)
	}
	if r, ok := a.Settings.LockedClocks.Get(); ok {
		fields["locked_clocks_mhz"] = starlark.Tuple{starlark.Float(r.MinHertz / 1e6), starlark.Float(r.MaxHertz / 1e6)}
	}
	return record("advice", fields)
}

var assertions = map[string]struct {
	op      syntax.Token
	failure string
}{
	"assert_eq": {syntax.EQL, "got %s, want %s"}, "assert_ne": {syntax.NEQ, "%s equals %s"},
	"assert_in": {syntax.IN, "%s is not in %s"}, "assert_not_in": {syntax.NOT_IN, "%s is in %s"},
}

func assertTwo(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var x, y starlark.Value
	var note string
	err := arguments{b.Name(), args, kwargs}.unpack("got", &x, "want", &y, "message??", &note)
	if err != nil {
		return nil, err
	}
	var holds bool
	assertion := assertions[b.Name()]
	if assertion.op == syntax.EQL || assertion.op == syntax.NEQ {
		holds, err = starlark.Compare(assertion.op, x, y)
	} else {
		var v starlark.Value
		v, err = starlark.Binary(assertion.op, x, y)
		holds = v == starlark.True
	}
	if err == nil && !holds {
		err = assertionFailed(note, fmt.Sprintf(assertion.failure, x, y))
	}
	return starlark.None, err
}

func assertTrue(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var x starlark.Value
	var note string
	err := arguments{b.Name(), args, kwargs}.unpack("condition", &x, "message??", &note)
	if err == nil && !bool(x.Truth()) {
		err = assertionFailed(note, fmt.Sprintf("got %s, want something true", x))
	}
	return starlark.None, err
}

func assertionFailed(note, failure string) error {
	if note != "" {
		failure = note + ": " + failure
	}
	return errors.New(failure)
}
