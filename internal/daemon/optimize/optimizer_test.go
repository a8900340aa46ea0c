package optimize

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/internal/api"
	. "github.com/gputl/gputl/internal/dev/testkit"
	"github.com/gputl/gputl/internal/render/text"
	"github.com/gputl/gputl/policy"
)

type rig struct {
	*Optimizer
	sampler *gpu.Sampler
	path    string
}

func newRig(t *testing.T) *rig {
	r := &rig{path: filepath.Join(t.TempDir(), "changes.json")}
	h100 := sim.GPU{Model: "H100", Load: sim.Busy, PowerLimitWatts: 650}
	r.sampler = gpu.NewSampler(Must(sim.NewSource(sim.WithGPUs(h100))))
	r.Optimizer = New(r.sampler, r.path, slog.New(slog.DiscardHandler))
	t.Cleanup(func() {
		r.Close()
		Check(r.sampler.Close())
	})
	return r
}

func (r *rig) restart() {
	r.Close()
	r.Optimizer = New(r.sampler, r.path, r.log)
}

func (r *rig) plan(settings ...gpu.Settings) []api.Step {
	gpus := r.sampler.Recent(0).GPUs
	var o policy.Outcome
	for i, s := range settings {
		o.Advice = append(o.Advice, policy.Advice{Rule: fmt.Sprint("rule", i), Settings: s})
	}
	return r.Plan(gpus, &policy.Decision{GPUs: map[string]policy.Outcome{gpus[0].UUID: o}})
}

// follow applies advice, and describes the steps.
func (r *rig) follow(advice gpu.Settings) string { return describe(r.Apply(r.plan(advice))) }

func (r *rig) revert(uuid string) string { return describe(Must(r.Revert(r.sampler.Snapshot(), uuid))) }

func (r *rig) limit() float64 { return r.sampler.Recent(0).GPUs[0].Readings.PowerLimitWatts.Or(0) }

func watts(w float64) gpu.Settings { return gpu.Settings{PowerLimitWatts: gpu.Some(w)} }

func describe(steps []api.Step) string {
	var parts []string
	for _, s := range steps {
		parts = append(parts, fmt.Sprint(text.Setting(s.From), ">", text.Setting(s.To), " ", s.Status))
	}
	return strings.Join(parts, ", ")
}

func TestRevertRestoresWhatWasBeforeTheFirstChange(t *testing.T) {
	r := newRig(t)
	all := gpu.Settings{
		PowerLimitWatts: gpu.Some(1.0),
		PersistenceMode: gpu.Some(false),
		LockedClocks:    gpu.Some(gpu.ClockRange{MinHertz: 1e9, MaxHertz: 9e9}),
	}
	Equal(t, "plan", describe(r.plan(all, watts(500), gpu.Settings{})),
		"on>off planned, 650 W>200 W planned, 650 W>500 W skipped, >1000-1980 MHz planned, > skipped")
	Equal(t, "limit after a plan", r.limit(), 650)
	Equal(t, "apply", r.follow(all), "on>off applied, 650 W>200 W applied, unlocked>1000-1980 MHz applied")
	Equal(t, "apply again", r.follow(all),
		"off>off unchanged, 200 W>200 W unchanged, 1000-1980 MHz>1000-1980 MHz unchanged")
	Equal(t, "other advice", r.follow(watts(9000)), "200 W>700 W applied")

	r.restart()
	Equal(t, "revert of another GPU", r.revert("GPU-other"), "")
	Equal(t, "revert", r.revert(""), "700 W>650 W reverted, 1000-1980 MHz>unlocked reverted, off>on reverted")
	Equal(t, "limit", r.limit(), 650)
	r.restart()
	standing, history := r.Record()
	Equal(t, "standing changes", len(standing), 0)
	Equal(t, "steps in the history", len(history), 7)
}

func TestNothingChangesThatCannotBeRecorded(t *testing.T) {
	r := newRig(t)
	WriteFile(filepath.Dir(r.path), "changes.json", "{")
	r.restart()
	Equal(t, "apply", r.follow(watts(500)), "650 W>500 W failed")
	Equal(t, "limit", r.limit(), 650)
	_, err := r.Revert(r.sampler.Snapshot(), "")
	NotEqual(t, "error of the revert", err, nil)
	Equal(t, "the file", string(Must(os.ReadFile(r.path))), "{")
}

func TestFailures(t *testing.T) {
	r := newRig(t)
	failWith := func(err error, after func()) {
		r.adjust = func(uuid string, to gpu.Settings) (gpu.Settings, error) {
			if to == (gpu.Settings{}) {
				return r.sampler.Adjust(uuid, to)
			}
			after()
			return gpu.Settings{}, err
		}
	}
	var onDisk string
	failWith(errors.New("refused"), func() { onDisk = string(Must(os.ReadFile(r.path))) })
	Equal(t, "refused", r.follow(watts(500)), "650 W>500 W failed")
	Contains(t, "the file at the time of the change", onDisk, `"from":{"power_limit_watts":650}`)
	Equal(t, "nothing to revert", r.revert(""), "")

	failWith(gpu.ErrStuck, func() {})
	Equal(t, "stuck", r.follow(watts(500)), "650 W>500 W unconfirmed")
	Equal(t, "a revert that is stuck", r.revert(""), "500 W>650 W unconfirmed")
	r.restart()
	Equal(t, "can be tried again", r.revert(""), "650 W>650 W reverted")
}

func TestTheChangesOfAGPUThatHasLeftAreDropped(t *testing.T) {
	r := newRig(t)
	r.Apply(r.plan(watts(500)))
	Equal(t, "revert", describe(Must(r.Revert(&gpu.Snapshot{}, ""))), "500 W>650 W skipped")
	Equal(t, "revert again", describe(Must(r.Revert(&gpu.Snapshot{}, ""))), "")
}
