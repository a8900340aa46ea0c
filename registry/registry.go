// Package registry keeps the name, pool and tags that an operator gives a GPU.
//
//	r := registry.New(sampler, registry.WithStateFile(path))
//	defer r.Close()
//	prometheus.MustRegister(r)
//	monitor, err := health.NewMonitor(sampler, health.WithRegistered(r.Registered))
//
// A registration belongs to a UUID, so it follows its GPU when indexes change.
package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/store"
)

// The errors of Register and Unregister. With each of them, nothing has changed.
var (
	ErrNotRegistered = errors.New("this GPU is not registered")
	ErrNoUUID        = errors.New("this GPU has never told its UUID, so it cannot be registered")
	ErrInvalid       = errors.New("invalid registration")
	ErrNotStored     = errors.New("the registry cannot be stored, so nothing was changed")
)

// A Registry holds the registrations of one machine. It is a
// prometheus.Collector of them, and is safe for concurrent use.
type Registry struct {
	source  gpu.Snapshotter
	log     *slog.Logger
	path    string
	metrics metrics

	state   atomic.Pointer[state]
	trouble atomic.Pointer[error]
	// writing is held from reading state until its successor is stored. Readers never wait for it.
	writing sync.Mutex
	file    *store.File // Nil if nothing is stored.
}

// An Option configures a Registry.
type Option func(*Registry)

// WithStateFile keeps registrations in a file. Each kind of Source needs one of its own.
func WithStateFile(path string) Option { return func(r *Registry) { r.path = path } }

// WithLogger logs trouble with the file, and each registration that passes to another GPU.
func WithLogger(log *slog.Logger) Option { return func(r *Registry) { r.log = log } }

// New returns a Registry for the GPUs of source. If its file cannot be read it
// is empty, refuses changes, and says why in [Registry.StoreError].
func New(source gpu.Snapshotter, options ...Option) *Registry {
	r := &Registry{source: source, log: slog.New(slog.DiscardHandler), metrics: newMetrics()}
	for _, option := range options {
		option(r)
	}
	var stored *state
	var err error
	if r.path != "" {
		r.file, stored, err = store.Open[state](r.path, stateVersion)
	}
	if stored == nil {
		stored = &state{}
	}
	r.state.Store(stored)
	r.note(err)
	return r
}

// Close waits for a write that is under way, and lets another process use the file.
func (r *Registry) Close() error {
	r.writing.Lock()
	defer r.writing.Unlock()
	if r.file != nil {
		r.file.Close()
	}
	return nil
}

// StoreError says why the file could not be read, or last could not be written.
func (r *Registry) StoreError() error { return *r.trouble.Load() }

// Registered returns the registrations as they stand for a snapshot, those of
// absent GPUs included. The result is shared, and must not be changed. It never waits for the disk.
//
// A new GPU in the slot of an absent one takes its pool and tags. If none of
// the machine's GPUs is there and others are, the rest are set aside until their GPUs come back.
func (r *Registry) Registered(s *gpu.Snapshot) []gpu.Registered {
	before := r.state.Load()
	now := before.settled(s)
	if now != before && r.writing.TryLock() {
		// If this fails to be stored, the next start comes to the same result.
		if r.state.CompareAndSwap(before, now) {
			r.logSuccession(before, now)
		}
		go func() {
			defer r.writing.Unlock()
			_ = r.save(r.state.Load())
		}()
	}
	return now.GPUs
}

// A Change is what Register sets. What is absent stays as it is, and what is empty is removed.
type Change struct {
	Name, Pool gpu.Optional[string]
	Tags       gpu.Optional[[]string]
}

// Register registers a GPU, or updates its registration. An id is an index, a
// UUID or a PCI address. When it returns no error, the change is on the disk.
func (r *Registry) Register(id string, c Change) (gpu.Registered, error) {
	if err := c.validate(); err != nil {
		return gpu.Registered{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return r.change(id, func(next *state, d gpu.Device) (gpu.Registered, error) {
		if !d.HasUUID() {
			return gpu.Registered{}, ErrNoUUID
		}
		entry, registered := take(&next.GPUs, d.UUID)
		if !registered {
			entry, _ = take(&next.Aside, d.UUID)
		}
		entry.Device = withoutIndex(d)
		entry.Name, entry.Pool, entry.Tags = c.Name.Or(entry.Name), c.Pool.Or(entry.Pool), distinct(c.Tags.Or(entry.Tags))
		next.GPUs = append(next.GPUs, entry)
		return entry, nil
	})
}

// Unregister removes a GPU's registration, and returns it. The GPU need not be there.
func (r *Registry) Unregister(id string) (gpu.Registered, error) {
	return r.change(id, func(next *state, d gpu.Device) (gpu.Registered, error) {
		entry, ok := take(&next.GPUs, d.UUID)
		if !ok {
			return entry, ErrNotRegistered
		}
		return entry, nil
	})
}

func (r *Registry) change(id string, apply func(*state, gpu.Device) (gpu.Registered, error)) (gpu.Registered, error) {
	s := r.source.Snapshot()
	r.writing.Lock()
	defer r.writing.Unlock()
	before := r.state.Load()
	settled := before.settled(s)
	next := settled.clone()
	d, ok := next.find(s, id)
	if !ok {
		return gpu.Registered{}, fmt.Errorf("%w: %.80q; an id is an index, a UUID or a PCI address", gpu.ErrUnknownGPU, id)
	}
	entry, err := apply(next, d)
	if err != nil {
		return gpu.Registered{}, err
	}
	next = next.settled(s) // The first registration also notes the machine.
	if err := r.save(next); err != nil {
		return gpu.Registered{}, fmt.Errorf("%w: %w", ErrNotStored, err)
	}
	r.logSuccession(before, settled)
	r.state.Store(next)
	return entry, nil
}

func (r *Registry) save(s *state) error {
	if r.file == nil {
		return nil
	}
	data, err := json.Marshal(s)
	if err == nil {
		err = r.file.Save(data)
	}
	r.note(err)
	return err
}

func (r *Registry) note(err error) {
	if before := r.trouble.Swap(&err); err != nil && (before == nil || *before == nil) {
		r.log.Error("cannot store registrations", "err", err)
	}
}

func (r *Registry) logSuccession(before, now *state) {
	for _, entry := range now.GPUs {
		if indexOf(before.GPUs, entry.Device.UUID) < 0 {
			r.log.Info("a GPU is registered, as it or the one in its slot was before", "uuid", entry.Device.UUID, "pool", entry.Pool)
		}
	}
	for _, entry := range before.GPUs {
		if indexOf(now.GPUs, entry.Device.UUID) < 0 {
			r.log.Info("a registered GPU was replaced; its registration is set aside", "uuid", entry.Device.UUID, "name", entry.Name)
		}
	}
}

func distinct(tags []string) []string {
	kept := []string{}
	for _, tag := range tags {
		if !slices.Contains(kept, tag) {
			kept = append(kept, tag)
		}
	}
	return kept
}
