package gpu

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Settings are what can be changed on a GPU. What is absent is left alone.
type Settings struct {
	PowerLimitWatts Value `json:"power_limit_watts,omitzero"`
	PersistenceMode Flag  `json:"persistence_mode,omitzero"`
	// LockedClocks holds the graphics clock in a range. The zero range unlocks it.
	LockedClocks Optional[ClockRange] `json:"locked_clocks,omitzero"`
}

// ClockRange is the least and the most at which a clock may run.
type ClockRange struct {
	MinHertz float64 `json:"min_hertz"`
	MaxHertz float64 `json:"max_hertz"`
}

// An Adjuster is a Source that can change a GPU's settings. See [Sampler.Adjust].
type Adjuster interface {
	// Adjust never overlaps a read of the same GPU. It returns those of the
	// settings that the driver will tell, as they then are.
	Adjust(ctx context.Context, device Device, to Settings) (Settings, error)
}

// An adjustment waits in a slot for its next read. The results may be used once done is closed.
type adjustment struct {
	to     Settings
	done   chan struct{}
	result Settings
	err    error
}

// Adjust changes the settings of a GPU that is up, and returns them as they
// then are, so with no settings it only reads. If the error is [ErrStuck], the
// change may still take place. Any other error means that the driver was not asked, or refused.
func (s *Sampler) Adjust(uuid string, to Settings) (Settings, error) {
	if _, ok := s.source.(Adjuster); !ok {
		return Settings{}, errors.New("this source cannot change settings; that takes NVML")
	}
	a := &adjustment{to: to, done: make(chan struct{})}
	slot := s.enqueue(uuid, a)
	if slot == nil {
		return Settings{}, fmt.Errorf("GPU %s is not up, or is being changed already", uuid)
	}
	if !s.awaitStart(slot, a) {
		return Settings{}, fmt.Errorf("GPU %s does not answer", uuid)
	}
	if !await(a.done, time.Now().Add(s.timeout)) {
		return Settings{}, ErrStuck
	}
	return a.result, a.err
}

// awaitStart reads the GPUs until a read has taken up an adjustment. If none does, it withdraws the adjustment.
func (s *Sampler) awaitStart(slot *slot, a *adjustment) (started bool) {
	// The first round may be one that had begun before the adjustment was queued.
	const rounds = 2
	for round := 1; round <= rounds && !started; round++ {
		s.Recent(0)
		s.mu.Lock()
		started = slot.adjustment != a
		if !started && round == rounds {
			slot.adjustment = nil
		}
		s.mu.Unlock()
	}
	return started
}

// enqueue queues an adjustment in a GPU's slot, and returns the slot. It returns nil if the GPU is not up, or has an
// adjustment queued already.
func (s *Sampler) enqueue(uuid string, a *adjustment) *slot {
	g := s.Snapshot().Find(uuid)
	s.mu.Lock()
	defer s.mu.Unlock()
	if g == nil || !g.Up() || s.session == nil {
		return nil
	}
	for _, slot := range s.session.slots {
		if slot.device.UUID == g.UUID && slot.adjustment == nil {
			slot.adjustment = a
			return slot
		}
	}
	return nil
}

// perform is called at the start of a read, and so overlaps neither another nor the closing of the driver.
func (a *adjustment) perform(ctx context.Context, source Source, device Device) {
	defer close(a.done)
	a.err = catchPanic(func() error {
		var err error
		a.result, err = source.(Adjuster).Adjust(ctx, device, a.to)
		return err
	})
}
