package policy

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
)

// A pool is what the Starlark function pool declares.
type pool struct {
	rule
	description  string
	models       models
	minMemoryGiB gpu.Value
	maxCelsius   gpu.Value
	accept       []health.State
	// admitAt is the position of the function admit, or "" if the pool has none.
	admitAt string
	hasRank bool
}

func (p *pool) hasFunctions() bool { return p.admitAt != "" || p.hasRank }

// admission decides on a GPU that meets all the pool's terms, given the result of the pool's functions.
func (p *pool) admission(met []string, result callResult) Admission {
	if result.err != nil {
		return Admission{Pool: p.name, Reasons: []string{"its rule failed: " + result.err.Error()}}
	}
	if !result.admitted {
		return Admission{Pool: p.name, Reasons: []string{"admit, at " + p.admitAt + ", refuses it"}}
	}
	if p.admitAt != "" {
		met = append(met, "admit takes it")
	}
	if p.hasRank {
		met = append(met, "its rank is "+result.rank.String()+", and lower ranks come first")
	}
	return Admission{Pool: p.name, Eligible: true, Reasons: met}
}

// terms holds a phrase for each of a pool's conditions that needs no Starlark.
type terms struct{ met, unmet []string }

func (t *terms) meet(format string, args ...any) { t.met = append(t.met, fmt.Sprintf(format, args...)) }

func (t *terms) fail(format string, args ...any) {
	t.unmet = append(t.unmet, fmt.Sprintf(format, args...))
}

func (p *pool) terms(g *gpu.GPU, all *verdicts) terms {
	var t terms
	p.checkRegistration(&t, g)
	p.checkHealth(&t, all.gpus[g.UUID].State, all.node.Findings)
	p.checkModel(&t, g)
	p.checkMemory(&t, g)
	p.checkTemperature(&t, g)
	return t
}

func (p *pool) checkRegistration(t *terms, g *gpu.GPU) {
	switch registered := registrationOf(g).Pool; registered {
	case "":
	case p.name:
		t.meet("it is registered in %q", registered)
	default:
		t.fail("it is registered in %q, and so for no other pool", registered)
	}
}

func (p *pool) checkHealth(t *terms, state health.State, nodeFindings []health.Finding) {
	if slices.Contains(p.accept, state) {
		t.meet("it is %s", state)
	} else {
		t.fail("it is %s, which the pool does not accept", state)
	}

	// The worst finding comes first.
	if len(nodeFindings) == 0 || nodeFindings[0].State != health.Unhealthy {
		return
	}
	if slices.Contains(p.accept, health.Unhealthy) {
		t.meet("the node itself is unhealthy (%s)", nodeFindings[0].Reason)
	} else {
		t.fail("the node itself is unhealthy (%s), which the pool does not accept", nodeFindings[0].Reason)
	}
}

func (p *pool) checkModel(t *terms, g *gpu.GPU) {
	switch {
	case p.models == nil:
	case p.models.include(g.Model):
		t.meet("its model is one of %s", strings.Join(p.models, ", "))
	default:
		t.fail("its model is none of %s", strings.Join(p.models, ", "))
	}
}

func (p *pool) checkMemory(t *terms, g *gpu.GPU) {
	least, bounded := p.minMemoryGiB.Get()
	bytes, known := g.Readings.Memory.TotalBytes.Get()
	gib := bytes / (1 << 30)
	// Rounding down keeps a GPU that is just short from seeming to have enough.
	shown := math.Floor(gib*10) / 10
	switch {
	case !bounded:
	case !known:
		t.fail("its memory cannot be read")
	case gib >= least:
		t.meet("it has %.1f GiB, at least %g", shown, least)
	default:
		t.fail("it has %.1f GiB, less than %g", shown, least)
	}
}

func (p *pool) checkTemperature(t *terms, g *gpu.GPU) {
	most, bounded := p.maxCelsius.Get()
	celsius, known := g.Readings.TemperatureCelsius.Get()
	switch {
	case !bounded:
	case !known:
		t.fail("its temperature cannot be read")
	case celsius <= most:
		t.meet("it is at %g °C, not above %g", celsius, most)
	default:
		t.fail("it is at %g °C, above %g", celsius, most)
	}
}
