// Package optimize turns a policy's advice into changes of settings, makes them, and takes them back.
package optimize

import (
	"fmt"
	"math"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/policy"
)

// A setting is one field of gpu.Settings.
type setting struct {
	name string
	// only returns settings less the other fields.
	only func(gpu.Settings) gpu.Settings
	// plan fills in From, bounds To, and says whether the GPU is already as advised.
	plan func(s *api.Step, r *gpu.Readings, last gpu.Settings) (already bool)
}

const lockedClocks = "locked_clocks"

var settings = []setting{
	// Persistence comes first, since without it the others end when the driver unloads.
	{"persistence_mode", func(s gpu.Settings) gpu.Settings { return gpu.Settings{PersistenceMode: s.PersistenceMode} }, planPersistence},
	{"power_limit_watts", func(s gpu.Settings) gpu.Settings { return gpu.Settings{PowerLimitWatts: s.PowerLimitWatts} }, planPower},
	{lockedClocks, func(s gpu.Settings) gpu.Settings { return gpu.Settings{LockedClocks: s.LockedClocks} }, planClocks},
}

func skip(s *api.Step, why string) bool {
	s.Status, s.Note = api.StepSkipped, why
	return false
}

func planPersistence(s *api.Step, r *gpu.Readings, _ gpu.Settings) bool {
	if s.From.PersistenceMode = r.PersistenceMode; !r.PersistenceMode.Present() {
		return skip(s, "this GPU does not tell its persistence mode")
	}
	return s.From == s.To
}

func planPower(s *api.Step, r *gpu.Readings, _ gpu.Settings) bool {
	s.From.PowerLimitWatts = r.PowerLimitWatts
	least, hasLeast := r.PowerMinLimitWatts.Get()
	most, hasMost := r.PowerMaxLimitWatts.Get()
	if !hasLeast || !hasMost || !r.PowerLimitWatts.Present() {
		return skip(s, "this GPU does not tell its power limit and the bounds for it")
	}
	advised := math.Round(s.To.PowerLimitWatts.Or(0)*1e3) / 1e3
	if s.To.PowerLimitWatts = gpu.Some(min(max(advised, least), most)); advised < least || advised > most {
		s.Note = fmt.Sprintf("%g W was advised, but the driver allows %g to %g W", advised, least, most)
	}
	return s.From == s.To
}

// planClocks goes by the last change and the clock itself, since the driver does not tell whether clocks are locked.
func planClocks(s *api.Step, r *gpu.Readings, last gpu.Settings) bool {
	s.From = last
	most, ok := r.ClockMaxHertz.Graphics.Get()
	if !ok {
		return skip(s, "this GPU does not tell its highest clock")
	}
	to := s.To.LockedClocks.Or(gpu.ClockRange{})
	if to.MaxHertz > most {
		s.Note = fmt.Sprintf("%g MHz was advised, but the GPU goes up to %g MHz", to.MaxHertz/1e6, most/1e6)
		to = gpu.ClockRange{MinHertz: min(to.MinHertz, most), MaxHertz: most}
	}
	s.To.LockedClocks = gpu.Some(to)
	const clockStep = 15e6
	now := r.ClockHertz.Graphics.Or(math.NaN())
	return last == s.To && (to.MaxHertz == 0 || now >= to.MinHertz-clockStep && now <= to.MaxHertz+clockStep)
}

// planFor returns the steps for one GPU. Where two rules advise on one setting, the first counts.
func (j *journal) planFor(g *gpu.GPU, advice []policy.Advice) (steps []api.Step) {
	for _, setting := range settings {
		first := ""
		for _, a := range advice {
			s := api.Step{UUID: g.UUID, Rule: a.Rule, Message: a.Message, Setting: setting.name, To: setting.only(a.Settings), Status: api.StepPlanned}
			if s.To == (gpu.Settings{}) {
				continue
			}
			if setting.plan(&s, &g.Readings, j.standing(g.UUID, setting.name).To) {
				s.Status = api.StepUnchanged
			}
			if first == "" {
				first = a.Rule
			} else {
				skip(&s, "the earlier rule "+first+" sets this")
			}
			steps = append(steps, s)
		}
	}
	for _, a := range advice {
		if a.Settings == (gpu.Settings{}) {
			steps = append(steps, api.Step{UUID: g.UUID, Rule: a.Rule, Message: a.Message, Status: api.StepSkipped, Note: "it names no setting"})
		}
	}
	return steps
}
