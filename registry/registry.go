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

	state    atomic.Pointer[state]
	storeErr atomic.Pointer[error]
	// writing is held from reading state until its successor is stored. Readers never wait for it.
	writing sync.Mutex
	// file is nil if nothing is stored.
	file *store.File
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
	r.setStoreError(err)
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
func (r *Registry) StoreError() error { return *r.storeErr.Load() }

// Registered returns the registrations as they stand for a snapshot, those of
// absent GPUs included. The result is shared, and must not be changed. It never waits for the disk.
//
// A new GPU in the slot of an absent one takes its pool and tags. If none of
// the machine's GPUs is there and others are, the rest are set aside until their GPUs come back.
func (r *Registry) Registered(s *gpu.Snapshot) []gpu.Registered {
	before := r.state.Load()
	after := before.following(s)
	if after != before && r.writing.TryLock() {
		if r.state.CompareAndSwap(before, after) {
			r.logHardwareChanges(before, after)
		}
		go func() {
			defer r.writing.Unlock()
			_ = r.save(r.state.Load()) // If this fails, the next start comes to the same result.
		}()
	}
	return after.GPUs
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
	return r.change(id, func(next *state, device gpu.Device) (gpu.Registered, error) {
		if !device.HasUUID() {
			return gpu.Registered{}, ErrNoUUID
		}
		old, _ := next.takeAnywhere(device.UUID)
		return next.put(device, gpu.Registration{
			Name: c.Name.Or(old.Name),
			Pool: c.Pool.Or(old.Pool),
			Tags: distinct(c.Tags.Or(old.Tags)),
		}), nil
	})
}

// Unregister removes a GPU's registration, and returns it. The GPU need not be there.
func (r *Registry) Unregister(id string) (gpu.Registered, error) {
	return r.change(id, func(next *state, device gpu.Device) (gpu.Registered, error) {
		entry, ok := take(&next.GPUs, device.UUID)
		if !ok {
			return gpu.Registered{}, ErrNotRegistered
		}
		return entry, nil
	})
}

// change applies an edit for one GPU to a copy of the state. The copy comes into force only once it is stored.
func (r *Registry) change(id string, edit func(*state, gpu.Device) (gpu.Registered, error)) (gpu.Registered, error) {
	snapshot := r.source.Snapshot()
	r.writing.Lock()
	defer r.writing.Unlock()

	before := r.state.Load()
	current := before.following(snapshot)
	device, ok := current.find(snapshot, id)
	if !ok {
		const advice = "an id is an index, a UUID or a PCI address"
		return gpu.Registered{}, fmt.Errorf("%w: %.80q; %s", gpu.ErrUnknownGPU, id, advice)
	}
	next := current.clone()
	entry, err := edit(next, device)
	if err != nil {
		return gpu.Registered{}, err
	}
	next = next.following(snapshot) // The first registration also notes which GPUs the machine has.
	if err := r.save(next); err != nil {
		return gpu.Registered{}, fmt.Errorf("%w: %w", ErrNotStored, err)
	}
	r.logHardwareChanges(before, current)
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
	r.setStoreError(err)
	return err
}

// setStoreError records the result of a read or a write of the file. It logs only the first of a run of failures.
func (r *Registry) setStoreError(err error) {
	before := r.storeErr.Swap(&err)
	failedBefore := before != nil && *before != nil
	if err != nil && !failedBefore {
		r.log.Error("cannot store registrations", "err", err)
	}
}

func (r *Registry) logHardwareChanges(before, after *state) {
	for _, entry := range after.GPUs {
		if indexOf(before.GPUs, entry.Device.UUID) < 0 {
			r.log.Info("a GPU got its old registration back, or the pool and tags of the GPU that it replaced",
				"uuid", entry.Device.UUID, "pool", entry.Pool)
		}
	}
	for _, entry := range before.GPUs {
		if indexOf(after.GPUs, entry.Device.UUID) < 0 {
			r.log.Info("a registered GPU was replaced; its registration is set aside",
				"uuid", entry.Device.UUID, "name", entry.Name)
		}
	}
}
