package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/internal/base/suggest"
)

const declarerKey = "declarer"

// maxRules bounds the series that a policy can cause for each GPU.
const maxRules = 256

// A declarer fills a Policy while its files are run.
type declarer struct {
	policy *Policy
	// at is the place of the declaration under way, and named those of the earlier ones, by kind and name.
	at    syntax.Position
	named map[[2]string]syntax.Position
	// tuned holds where each check was first tuned. It may be declared later.
	tuned map[string]syntax.Position
}

func newDeclarer(p *Policy) *declarer {
	p.rules = health.Rules{Tunings: map[string]health.Tuning{}, Xids: map[int]health.XidRule{}}
	return &declarer{policy: p, named: map[[2]string]syntax.Position{}, tuned: map[string]syntax.Position{}}
}

func declaring(declare func(*declarer, arguments) error) builtin {
	return func(t *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		d, loading := t.Local(declarerKey).(*declarer)
		if !loading {
			return nil, fmt.Errorf("%s can be called only while the policy is loaded, not from a rule or a test", b.Name())
		}
		d.at = t.CallFrame(1).Pos
		return starlark.None, declare(d, arguments{b.Name(), args, kwargs})
	}
}

// name gives a rule its name and place.
func (d *declarer) name(a arguments, r *rule, name string) error {
	key := [2]string{a.function, name}
	switch earlier, taken := d.named[key]; {
	case taken:
		return fmt.Errorf("%s: %q is already declared at %s", a.function, name, earlier)
	case name == "" || !utf8.ValidString(name) || utf8.RuneCountInString(name) > 64 || strings.ContainsFunc(name, unicode.IsControl):
		return a.wrong("name", errors.New("a name is 1 to 64 printable characters"))
	case len(d.named) >= maxRules:
		return fmt.Errorf("%s: a policy has %d pools, checks and pieces of advice at most", a.function, maxRules)
	}
	d.named[key], r.name, r.at = d.at, name, d.at
	return nil
}

func (d *declarer) pool(a arguments) error {
	p := &pool{accept: []health.State{health.Healthy, health.Degraded}}
	state := func(into *health.State) unpacker { return oneOf(into, health.States()) }
	var name string
	if err := a.unpack("name", &name, "models??", &p.models, "min_memory_gib??", number(&p.minMemoryGiB, 0, 65536),
		"max_temperature_celsius??", number(&p.maxCelsius, 0, 150), "accept??", listOf(&p.accept, state),
		"admit??", function(&p.admit, "gpu", "node"), "rank??", function(&p.rank, "gpu", "node"), "description??", &p.description); err != nil {
		return err
	}
	p.description = shortened(p.description)
	d.policy.pools = append(d.policy.pools, p)
	return d.name(a, &p.rule, name)
}

func (d *declarer) healthCheck(a arguments) error {
	c := &siteCheck{}
	var name string
	var underLoad gpu.Flag
	if err := a.unpack("name", &name, "check", function(&c.function, "gpu", "node"), "sustained??", duration(&c.condition.For),
		"hold??", duration(&c.condition.Hold), "load_dependent??", flag(&underLoad)); err != nil {
		return err
	}
	c.condition.Reason, c.condition.LoadDependent = name, underLoad.Or(false)
	if err := d.name(a, &c.rule, name); err != nil {
		return err
	}
	if err := (&health.Rules{Checks: []health.Check{boundCheck{siteCheck: c}}}).Validate(); err != nil {
		return a.wrong("name", err)
	}
	d.policy.checks = append(d.policy.checks, c)
	return nil
}

func (d *declarer) advice(a arguments) error {
	r := &rule{}
	var name string
	if err := a.unpack("name", &name, "advise", function(&r.function, "gpu", "node")); err != nil {
		return err
	}
	d.policy.advice = append(d.policy.advice, r)
	return d.name(a, r, name)
}

func (d *declarer) tune(a arguments) error {
	var check string
	var shadow, enabled gpu.Flag
	settings, err := a.unpackSome("check", &check, "shadow??", flag(&shadow), "enabled??", flag(&enabled))
	if err != nil {
		return err
	}
	tuning := d.policy.rules.Tunings[check]
	tuning.Shadow, tuning.Disabled = shadow.Or(tuning.Shadow), !enabled.Or(!tuning.Disabled)
	if tuning.Settings == nil {
		tuning.Settings, d.tuned[check] = map[string]float64{}, d.at
	}
	d.policy.rules.Tunings[check] = tuning

	known, builtIn := settingsOf(check)
	for _, named := range settings {
		name := keyword(named)
		if !slices.Contains(known, name) {
			if _, site := d.named[[2]string{"health_check", check}]; !builtIn && !site {
				return d.unknownCheck(check)
			}
			return a.unexpected(name, append(known, "shadow", "enabled"))
		}
		if tuning.Settings[name], err = settingOf(name, named[1]); err != nil {
			return a.wrong(name, err)
		}
	}
	return nil
}

func settingsOf(check string) (names []string, builtIn bool) {
	for _, info := range health.BuiltInChecks() {
		if info.Name == check {
			for _, s := range info.Settings {
				names = append(names, s.Name)
			}
			return names, true
		}
	}
	return nil, false
}

func settingOf(name string, v starlark.Value) (float64, error) {
	if _, isText := v.(starlark.String); isText && strings.HasSuffix(name, "_seconds") {
		var d time.Duration
		err := duration(&d)(v)
		return d.Seconds(), err
	}
	most := 1e9
	if strings.HasSuffix(name, "_ratio") {
		most = 2 // So that a percentage is not taken for one.
	}
	var n gpu.Value
	err := number(&n, 0, most)(v)
	return n.Or(0), err
}

func (d *declarer) checkNames() []string {
	names := d.policy.Contents().Checks
	for _, info := range health.BuiltInChecks() {
		names = append(names, info.Name)
	}
	return names
}

func (d *declarer) unknownCheck(check string) error {
	return errorAt(d.tuned[check], "tune: no check is called %q%s", check, suggest.Hint(check, d.checkNames()))
}

func (d *declarer) expect(a arguments) error {
	var x health.Expectation
	var m models
	if err := a.unpack("models??", &m, "gpus??", whole(&x.GPUs, 0, 1024), "nvlinks??", whole(&x.NVLinks, 0, 256),
		"pcie_width??", whole(&x.PCIeWidth, 1, 32), "ecc??", flag(&x.ECC)); err != nil {
		return err
	}
	x.Applies = m.include
	d.policy.rules.Expectations = append(d.policy.rules.Expectations, x)
	return nil
}

func (d *declarer) xid(a arguments) error {
	var code gpu.Optional[int]
	var x health.XidRule
	states := []health.State{health.Healthy, health.Degraded, health.Unhealthy}
	if err := a.unpack("code", whole(&code, 1, 999), "state??", oneOf(&x.State, states), "action??", action(&x.Action)); err != nil {
		return err
	}
	// What is left out stays as it is built in, as far as that makes sense.
	usual := health.Explain(gpu.Event{Kind: gpu.EventXid, Code: code.Or(0)})
	switch x.State = cmp.Or(x.State, usual.State); {
	case x.Action != "":
	case x.State == usual.State:
		x.Action = usual.Action
	case x.State == health.Unhealthy:
		x.Action = health.ResetGPU
	default:
		x.Action = health.None
	}
	d.policy.rules.Xids[code.Or(0)] = x
	return nil
}

// finish is called when all files have been run.
func (d *declarer) finish() error {
	for _, check := range slices.Sorted(maps.Keys(d.tuned)) {
		if !slices.Contains(d.checkNames(), check) {
			return d.unknownCheck(check)
		}
	}
	// A lambda that no global names is not yet frozen, nor is what it has captured.
	for _, f := range d.policy.functions() {
		if err := freeze(f); err != nil {
			return err
		}
	}
	rules := d.policy.HealthRules()
	return rules.Validate()
}

// functions returns all that the policy calls.
func (p *Policy) functions() (all []*starlark.Function) {
	for _, pool := range p.pools {
		all = append(all, pool.admit, pool.rank)
	}
	for _, c := range p.checks {
		all = append(all, c.function)
	}
	for _, a := range p.advice {
		all = append(all, a.function)
	}
	return slices.DeleteFunc(all, func(f *starlark.Function) bool { return f == nil })
}
