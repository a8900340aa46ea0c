package text

import (
	"fmt"

	"github.com/gputl/gputl/collector/gpu"
)

// Setting writes one setting's value for people, or "" if there is none.
func Setting(s gpu.Settings) string {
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
