package optimize

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
	"github.com/gputl/gputl/internal/base/store"
	"github.com/gputl/gputl/internal/render/text"
	"github.com/gputl/gputl/policy"
)

const (
	journalVersion = 1
	maxHistory     = 1000
)

// A journal is what outlasts the process. It is never changed once it is shared.
type journal struct {
	// Standing has a step for each setting that a revert would restore: from before its first change, to its latest.
	Standing []api.Step `json:"standing"`
	History  []api.Step `json:"history"`
}

func (j *journal) standing(uuid, setting string) api.Step {
	for _, s := range j.Standing {
		if s.UUID == uuid && s.Setting == setting {
			return s
		}
	}
	return api.Step{}
}

// after returns the journal with one more step, which was tried.
func (j *journal) after(s api.Step) *journal {
	next := &journal{Standing: j.Standing, History: append(slices.Clone(j.History[max(0, len(j.History)+1-maxHistory):]), s)}
	if s.Status == api.StepFailed {
		return next
	}
	earlier := j.standing(s.UUID, s.Setting)
	next.Standing = slices.DeleteFunc(slices.Clone(j.Standing), func(other api.Step) bool { return other == earlier })
	if earlier.UUID != "" {
		s.From = earlier.From
	}
	if s.Status != api.StepReverted && s.Status != api.StepSkipped {
		next.Standing = append(next.Standing, s)
	}
	return next
}

// An Optimizer changes the settings of one machine's GPUs. It is safe for concurrent use.
type Optimizer struct {
	adjust  func(uuid string, to gpu.Settings) (gpu.Settings, error)
	log     *slog.Logger
	journal atomic.Pointer[journal]

	mu   sync.Mutex
	file *store.File // Nil if there is no state folder.
	// unreadable is why the file could not be opened.
	unreadable error
}

// New returns an Optimizer that keeps its record at path. With no path it changes nothing.
func New(sampler *gpu.Sampler, path string, log *slog.Logger) *Optimizer {
	o := &Optimizer{adjust: sampler.Adjust, log: log, unreadable: errors.New("there is no state folder; set --state.dir")}
	o.journal.Store(&journal{})
	if path != "" {
		var stored *journal
		if o.file, stored, o.unreadable = store.Open[journal](path, journalVersion); stored != nil {
			o.journal.Store(stored)
		}
	}
	return o
}

// Close lets another process use the record.
func (o *Optimizer) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.file != nil {
		o.file.Close()
	}
}

// Record returns the changes that a revert would take back, and the latest 1,000 steps that were tried.
func (o *Optimizer) Record() (standing, history []api.Step) {
	j := o.journal.Load()
	return append([]api.Step{}, j.Standing...), append([]api.Step{}, j.History...)
}

// Plan returns what a decision advises for some GPUs.
func (o *Optimizer) Plan(gpus []gpu.GPU, d *policy.Decision) []api.Step {
	steps := []api.Step{}
	for i := range gpus {
		if g := &gpus[i]; g.Up() {
			steps = append(steps, o.journal.Load().planFor(g, d.GPUs[g.UUID].Advice)...)
		}
	}
	return steps
}

// Apply tries each planned step, and returns all with their outcome. One that fails does not stop the rest.
func (o *Optimizer) Apply(plan []api.Step) []api.Step {
	o.mu.Lock()
	defer o.mu.Unlock()
	steps := slices.Clone(plan)
	for i, s := range steps {
		if s.Status == api.StepPlanned {
			steps[i] = o.apply(s)
		}
	}
	return steps
}

func (o *Optimizer) apply(s api.Step) api.Step {
	now, err := o.adjust(s.UUID, gpu.Settings{})
	now.LockedClocks = gpu.Some(s.From.LockedClocks.Or(gpu.ClockRange{}))
	s.From = settings[slices.IndexFunc(settings, func(k setting) bool { return k.name == s.Setting })].only(now)
	switch {
	case err != nil:
		return ended(s, api.StepFailed, err)
	case s.From == gpu.Settings{}:
		return ended(s, api.StepFailed, errors.New("the driver does not tell the present value, so it could not be restored"))
	case s.From == s.To && s.Setting != lockedClocks:
		return ended(s, api.StepUnchanged, nil)
	}
	// The earlier value is on the disk before it is gone from the GPU.
	before := o.journal.Load()
	if err := o.save(before.after(ended(s, api.StepUnconfirmed, nil))); err != nil {
		return ended(s, api.StepFailed, fmt.Errorf("not tried, since it cannot be recorded: %w", err))
	}
	return o.change(before, s, api.StepApplied)
}

// Revert restores what some GPU's settings, or with "" all GPUs', were before their first change. What
// fails can be tried again. The changes of a GPU that the snapshot no longer knows are dropped.
func (o *Optimizer) Revert(now *gpu.Snapshot, uuid string) ([]api.Step, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	steps, standing := []api.Step{}, o.journal.Load().Standing
	if len(standing) == 0 {
		return steps, o.unreadable
	}
	for _, s := range slices.Backward(standing) {
		switch back := (api.Step{UUID: s.UUID, Rule: s.Rule, Setting: s.Setting, From: s.To, To: s.From}); {
		case uuid != "" && s.UUID != uuid:
		case now.Find(s.UUID) == nil:
			steps = append(steps, o.record(o.journal.Load(), ended(back, api.StepSkipped, errors.New("the GPU has left this machine"))))
		default:
			steps = append(steps, o.change(o.journal.Load(), back, api.StepReverted))
		}
	}
	return steps, nil
}

func (o *Optimizer) change(before *journal, s api.Step, success api.StepStatus) api.Step {
	switch _, err := o.adjust(s.UUID, s.To); {
	case err == nil:
		s = ended(s, success, nil)
	case errors.Is(err, gpu.ErrStuck):
		s = ended(s, api.StepUnconfirmed, err)
	default:
		s = ended(s, api.StepFailed, err)
	}
	return o.record(before, s)
}

func (o *Optimizer) record(before *journal, s api.Step) api.Step {
	o.log.Info("setting", "uuid", s.UUID, "rule", s.Rule, "setting", s.Setting, "from", text.Setting(s.From), "to", text.Setting(s.To), "status", s.Status, "note", s.Note)
	next := before.after(s)
	if err := o.save(next); err != nil {
		o.journal.Store(next)
		s.Note = fmt.Sprintf("the outcome could not be recorded: %v", err)
	}
	return s
}

func ended(s api.Step, status api.StepStatus, err error) api.Step {
	if s.Status, s.Time = status, time.Now().UTC(); err != nil {
		s.Note = err.Error()
	}
	return s
}

func (o *Optimizer) save(j *journal) error {
	if o.file == nil {
		return o.unreadable
	}
	data, err := json.Marshal(j)
	if err == nil {
		err = o.file.Save(data)
	}
	if err == nil {
		o.journal.Store(j)
	}
	return err
}
