package policy

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
)

// opaque is the part that all our Starlark values share. None can be changed.
type opaque struct{}

func (opaque) Freeze()               {}
func (opaque) Truth() starlark.Bool  { return true }
func (opaque) Hash() (uint32, error) { return 0, errors.New("this value cannot be a key") }

// A finding is what degraded and unhealthy return.
type finding struct {
	opaque
	state   health.State
	action  health.Action
	message string
}

func (f *finding) Type() string   { return "finding" }
func (f *finding) String() string { return fmt.Sprintf("%s(%q)", f.state, f.message) }

func makeFinding(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	f := &finding{state: health.State(b.Name()), action: health.InspectHardware}
	err := arguments{b.Name(), args, kwargs}.unpack("message", &f.message, "action??", action(&f.action))
	f.message = shortened(f.message)
	return f, err
}

// A recommendation is what recommend returns.
type recommendation struct {
	opaque
	message  string
	settings gpu.Settings
}

func (r *recommendation) Type() string   { return "recommendation" }
func (r *recommendation) String() string { return fmt.Sprintf("recommend(%q)", r.message) }

func makeRecommendation(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	r := &recommendation{}
	s := &r.settings
	err := arguments{b.Name(), args, kwargs}.unpack("message", &r.message, "power_limit_watts??", number(&s.PowerLimitWatts, 1, 1e4),
		"persistence_mode??", flag(&s.PersistenceMode), "locked_clocks_mhz??", clockRange(&s.LockedClocks))
	r.message = shortened(r.message)
	return r, err
}

// clockRange reads one clock or a pair, in MHz. 0 unlocks.
func clockRange(into *gpu.Optional[gpu.ClockRange]) unpacker {
	mhz := func(into *gpu.Value) unpacker { return number(into, 0, 5e4) }
	return func(v starlark.Value) error {
		if _, isNumber := starlark.AsFloat(v); isNumber {
			v = starlark.Tuple{v, v}
		}
		var pair []gpu.Value
		if err := listOf(&pair, mhz)(v); err != nil {
			return err
		}
		if len(pair) != 2 || pair[0].Or(0) > pair[1].Or(0) {
			return fmt.Errorf("got %.40s, want one clock or (lowest, highest)", v.String())
		}
		*into = gpu.Some(gpu.ClockRange{MinHertz: pair[0].Or(0) * 1e6, MaxHertz: pair[1].Or(0) * 1e6})
		return nil
	}
}

func isModel(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var g *gpuView
	var m models
	if err := (arguments{b.Name(), args, kwargs}).unpack("gpu", &g, "models", &m); err != nil {
		return nil, err
	}
	return starlark.Bool(m.include(g.Model)), nil
}
