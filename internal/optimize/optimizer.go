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
	"github.com/gputl/gputl/internal/store"
	"github.com/gputl/gputl/policy"
)

const (
	journalVersion = 1
	maxHistory     = 1000
)

// A journal is what outlasts the process. It is never changed once it is shared.
type journal struct {
	// Standing has a step for each setting that a revert would restore: from before its first change, to its latest.
	Standing []Step `json:"standing"`
	History  []Step `json:"history"`
}

func (j *journal) standing(uuid, setting string) Step {
	for _, s := range j.Standing {
		if s.UUID == uuid && s.Setting == setting {
			return s
		}
	}
	return Step{}
}

// after returns the journal with one more step, which was tried.
func (j *journal) after(s Step) *journal {
	next := &journal{Standing: j.Standing, History: append(slices.Clone(j.History[max(0, len(j.History)+1-maxHistory):]), s)}
	if s.Status == Failed {
		return next
	}
	earlier := j.standing(s.UUID, s.Setting)
	next.Standing = slices.DeleteFunc(slices.Clone(j.Standing), func(other Step) bool { return other == earlier })
	if earlier.UUID != "" {
		s.From = earlier.From
	}
	if s.Status != Reverted && s.Status != Skipped {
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
func (o *Optimizer) Record() (standing, history []Step) {
	j := o.journal.Load()
	return append([]Step{}, j.Standing...), append([]Step{}, j.History...)
}

// Plan returns what a decision advises for some GPUs.
func (o *Optimizer) Plan(gpus []gpu.GPU, d *policy.Decision) []Step {
	steps := []Step{}
	for i := range gpus {
		if g := &gpus[i]; g.Up() {
			steps = append(steps, o.journal.Load().planFor(g, d.GPUs[g.UUID].Advice)...)
		}
	}
	return steps
}

// Apply tries each planned step, and returns all with their outcome. One that fails does not stop the rest.
func (o *Optimizer) Apply(plan []Step) []Step {
	o.mu.Lock()
	defer o.mu.Unlock()
	steps := slices.Clone(plan)
	for i, s := range steps {
		if s.Status == Planned {
			steps[i] = o.apply(s)
		}
	}
	return steps
}

func (o *Optimizer) apply(s Step) Step {
	now, err := o.adjust(s.UUID, gpu.Settings{})
	now.LockedClocks = gpu.Some(s.From.LockedClocks.Or(gpu.ClockRange{}))
	s.From = settings[slices.IndexFunc(settings, func(k setting) bool { return k.name == s.Setting })].only(now)
	switch {
	case err != nil:
		return s.ended(Failed, err)
	case s.From == gpu.Settings{}:
		return s.ended(Failed, errors.New("the driver does not tell the present value, so it could not be restored"))
	case s.From == s.To && s.Setting != lockedClocks:
		return s.ended(Unchanged, nil)
	}
	// The earlier value is on the disk before it is gone from the GPU.
	before := o.journal.Load()
	if err := o.save(before.after(s.ended(Unconfirmed, nil))); err != nil {
		return s.ended(Failed, fmt.Errorf("not tried, since it cannot be recorded: %w", err))
	}
	return o.change(before, s, Applied)
}

// Revert restores what some GPU's settings, or with "" all GPUs', were before their first change. What
// fails can be tried again. The changes of a GPU that the snapshot no longer knows are dropped.
func (o *Optimizer) Revert(now *gpu.Snapshot, uuid string) ([]Step, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	steps, standing := []Step{}, o.journal.Load().Standing
	if len(standing) == 0 {
		return steps, o.unreadable
	}
	for _, s := range slices.Backward(standing) {
		switch back := (Step{UUID: s.UUID, Rule: s.Rule, Setting: s.Setting, From: s.To, To: s.From}); {
		case uuid != "" && s.UUID != uuid:
		case now.Find(s.UUID) == nil:
			steps = append(steps, o.record(o.journal.Load(), back.ended(Skipped, errors.New("the GPU has left this machine"))))
		default:
			steps = append(steps, o.change(o.journal.Load(), back, Reverted))
		}
	}
	return steps, nil
}

func (o *Optimizer) change(before *journal, s Step, success Status) Step {
	switch _, err := o.adjust(s.UUID, s.To); {
	case err == nil:
		s = s.ended(success, nil)
	case errors.Is(err, gpu.ErrStuck):
		s = s.ended(Unconfirmed, err)
	default:
		s = s.ended(Failed, err)
	}
	return o.record(before, s)
}

func (o *Optimizer) record(before *journal, s Step) Step {
	o.log.Info("setting", "uuid", s.UUID, "rule", s.Rule, "setting", s.Setting, "from", Describe(s.From), "to", Describe(s.To), "status", s.Status, "note", s.Note)
	next := before.after(s)
	if err := o.save(next); err != nil {
		o.journal.Store(next)
		s.Note = fmt.Sprintf("the outcome could not be recorded: %v", err)
	}
	return s
}

func (s Step) ended(status Status, err error) Step {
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

// Describe writes one setting's value for people, or "" if there is none.
func Describe(s gpu.Settings) string {
	r, locks := s.LockedClocks.Get()
	switch {
	case s.PowerLimitWatts.Present():
		return s.PowerLimitWatts.String() + " W"
	case s.PersistenceMode.Or(false):
		return "on"
	case s.PersistenceMode.Present():
		return "off"
	case !locks:
		return ""
	case r.MaxHertz == 0:
		return "unlocked"
	case r.MinHertz == r.MaxHertz:
		return fmt.Sprintf("%g MHz", r.MaxHertz/1e6)
	}
	return fmt.Sprintf("%g-%g MHz", r.MinHertz/1e6, r.MaxHertz/1e6)
}
