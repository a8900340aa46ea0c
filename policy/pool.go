package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
)

// A pool is what pool declares.
type pool struct {
	rule
	description              string
	models                   models
	minMemoryGiB, maxCelsius gpu.Value
	accept                   []health.State
	admit, rank              *starlark.Function
}

// A member is an eligible GPU, by its place in the snapshot.
type member struct {
	place int
	rank  rank
}

// consider decides on a GPU, or adds the call that will. Functions are called
// only for a GPU that nothing else refuses, so they seldom meet one that has no readings.
func (p *pool) consider(calls []call, g *gpuView, into *Admission, admitted func(rank)) []call {
	met, unmet := p.terms(g)
	*into = Admission{Pool: p.name, Reasons: unmet}
	if unmet != nil {
		return calls
	}
	c := call{&p.rule, func(t *starlark.Thread) (any, error) { return p.call(t, g) }, func(result any, err error) {
		switch r, ok := result.(rank); {
		case err != nil:
			into.Reasons = []string{"its rule failed: " + err.Error()}
		case !ok:
			into.Reasons = []string{fmt.Sprintf("admit, at %s, refuses it", p.admit.Position())}
		default:
			if p.admit != nil {
				met = append(met, "admit takes it")
			}
			if p.rank != nil {
				met = append(met, "its rank is "+r.String())
			}
			into.Eligible, into.Reasons = true, met
			admitted(r)
		}
	}}
	if p.admit == nil && p.rank == nil {
		c.done(rank{}, nil)
		return calls
	}
	return append(calls, c)
}

// terms returns a phrase for each of the pool's plain conditions.
func (p *pool) terms(g *gpuView) (met, unmet []string) {
	term := func(holds bool, format string, ifSo, ifNot string, args ...any) {
		if holds {
			met = append(met, fmt.Sprintf(format, append(args, ifSo)...))
		} else {
			unmet = append(unmet, fmt.Sprintf(format, append(args, ifNot)...))
		}
	}
	if own := g.registration().Pool; own != "" {
		term(own == p.name, "it is registered in %q%s", "", ", and so for no other pool", own)
	}
	state := g.node.report.GPUs[g.UUID].State
	term(slices.Contains(p.accept, state), "it is %s%s", "", ", which the pool does not accept", state)
	if own := g.node.report.Node.Findings; len(own) > 0 && own[0].State == health.Unhealthy {
		term(slices.Contains(p.accept, health.Unhealthy), "the node itself is unhealthy (%s)%s", "", ", which the pool does not accept", own[0].Reason)
	}
	if p.models != nil {
		term(p.models.include(g.Model), "its model is %[2]s %[1]s", "one of", "none of", strings.Join(p.models, ", "))
	}
	if least, ok := p.minMemoryGiB.Get(); ok {
		if bytes, known := g.Readings.Memory.TotalBytes.Get(); known {
			gib := bytes / (1 << 30)
			term(gib >= least, "it has %.1[1]f GiB, %[3]s %[2]g", "at least", "less than", math.Floor(gib*10)/10, least)
		} else {
			unmet = append(unmet, "its memory cannot be read")
		}
	}
	if most, ok := p.maxCelsius.Get(); ok {
		if celsius, known := g.Readings.TemperatureCelsius.Get(); known {
			term(celsius <= most, "it is at %[1]g °C, %[3]s %[2]g", "not above", "above", celsius, most)
		} else {
			unmet = append(unmet, "its temperature cannot be read")
		}
	}
	return met, unmet
}

// call returns the GPU's rank, or nil if it is refused.
func (p *pool) call(t *starlark.Thread, g *gpuView) (any, error) {
	if p.admit != nil {
		if v, err := invoke[starlark.Value](t, p.admit, "", g, g.node); err != nil || v == nil || !v.Truth() {
			return nil, err
		}
	}
	if p.rank == nil {
		return rank{}, nil
	}
	v, err := invoke[starlark.Value](t, p.rank, "", g, g.node)
	if err != nil {
		return nil, err
	}
	r, ok := rankOf(v)
	if !ok {
		return nil, errorAt(p.rank.Position(), "rank returned %.40s; it must return a number, a string, None, or a tuple of those", v.String())
	}
	return r, nil
}

// A rank is compared part by part. Numbers come before strings, and None last, so that any two can be compared.
type rank []rankPart

type rankPart struct {
	class  int
	number float64
	text   string
}

const maxRankParts = 16

func rankOf(v starlark.Value) (r rank, ok bool) {
	parts := []starlark.Value{v}
	if many, ok := v.(starlark.Sequence); ok {
		if many.Len() > maxRankParts {
			return nil, false
		}
		parts = slices.Collect(starlark.Elements(many))
	}
	r = make(rank, len(parts))
	for i, part := range parts {
		switch part := part.(type) {
		case nil, starlark.NoneType:
			r[i].class = 2
		case starlark.String:
			r[i] = rankPart{class: 1, text: string(part)}
		case starlark.Bool:
			if part {
				r[i].number = 1
			}
		default:
			if r[i].number, ok = starlark.AsFloat(part); !ok || math.IsNaN(r[i].number) {
				return nil, false
			}
		}
	}
	return r, true
}

func (r rank) compare(other rank) int {
	return slices.CompareFunc(r, other, func(a, b rankPart) int {
		return cmp.Or(a.class-b.class, cmp.Compare(a.number, b.number), strings.Compare(a.text, b.text))
	})
}

func (r rank) String() string {
	parts := make([]string, len(r))
	for i, part := range r {
		switch parts[i] = "None"; part.class {
		case 0:
			parts[i] = fmt.Sprintf("%.6g", part.number)
		case 1:
			parts[i] = fmt.Sprintf("%.40q", part.text)
		}
	}
	return strings.Join(parts, ", ")
}
