package text

import (
	"fmt"

	"github.com/gputl/gputl/collector/gpu"
)

// Setting formats the value of the one setting that s holds. It returns "" if s holds none.
func Setting(s gpu.Settings) string {
	clocks, hasClocks := s.LockedClocks.Get()
	switch {
	case s.PowerLimitWatts.Present():
		return s.PowerLimitWatts.String() + " W"
	case s.PersistenceMode.Or(false):
		return "on"
	case s.PersistenceMode.Present():
		return "off"
	case !hasClocks:
		return ""
	case clocks.MaxHertz == 0:
		return "unlocked"
	case clocks.MinHertz == clocks.MaxHertz:
		return fmt.Sprintf("%g MHz", clocks.MaxHertz/1e6)
	}
	return fmt.Sprintf("%g-%g MHz", clocks.MinHertz/1e6, clocks.MaxHertz/1e6)
}
