package sim

import (
	"context"
	"fmt"

	"github.com/gputl/gputl/collector/gpu"
)

// Adjust changes a GPU's settings, within the bounds that a driver would set. They last as long as the Source.
func (s *Source) Adjust(_ context.Context, id gpu.Device, to gpu.Settings) (gpu.Settings, error) {
	d, err := s.find(id.UUID)
	if err != nil {
		return gpu.Settings{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	watts, clocks := to.PowerLimitWatts.Or(d.limitWatts), to.LockedClocks.Or(d.locked)
	switch {
	case !(watts >= d.minWatts && watts <= d.maxWatts):
		err = fmt.Errorf("the power limit of the %s is from %g to %g W, not %g", d.key, d.minWatts, d.maxWatts, watts)
	case !(clocks.MinHertz >= 0 && clocks.MinHertz <= clocks.MaxHertz && clocks.MaxHertz <= d.maxClock*1e6):
		err = fmt.Errorf("the clock of the %s goes up to %g MHz", d.key, d.maxClock)
	default:
		d.advance(s.now())
		d.limitWatts, d.locked, d.persistent = watts, clocks, to.PersistenceMode.Or(d.persistent)
		d.respond()
	}
	return gpu.Settings{PowerLimitWatts: some(d.limitWatts), PersistenceMode: gpu.Some(d.persistent)}, err
}
