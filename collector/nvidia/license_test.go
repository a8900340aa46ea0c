//go:build linux && cgo && !gpu

package nvidia

import (
	"testing"
	"time"

	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestLicense(t *testing.T) {
	type keys = map[string]int64
	unlicensedGuest := keys{"virtualization": 2, "license.supported": 1, "license.count": 2, "license.1.enabled": 1}
	for name, c := range map[string]struct {
		change keys
		want   []float64
	}{
		"unlicensed":        {nil, []float64{0}},
		"licensed":          {keys{"license.1.state": 1}, []float64{1}},
		"a garbage count":   {keys{"license.count": -1}, []float64{0}},
		"no licensing":      {keys{"license.supported": 0}, nil},
		"no feature in use": {keys{"license.1.enabled": 0}, nil},
		"bare metal":        {keys{"virtualization": 0}, nil},
		"passed through":    {keys{"virtualization": 1}, nil},
		"host of vGPUs":     {keys{"virtualization": 3}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			lib.All().SetAll(unlicensedGuest)
			lib.All().SetAll(c.change)
			r.scrape().Want(t, "gpu_vgpu_licensed", c.want...)
			if lib.All().Get("virtualization") != 2 {
				Equal(t, "calls", lib.Count("nvmlDeviceGetGridLicensableFeatures_v4"), 0)
			}
		})
	}

	t.Run("a licence that comes later", func(t *testing.T) {
		r := newRig(t, 1)
		lib.All().SetAll(unlicensedGuest)
		r.scrape().Want(t, "gpu_vgpu_licensed", 0)
		lib.All().Set("license.1.state", 1)
		r.scrapeAfter(time.Minute).Want(t, "gpu_vgpu_licensed", 1)
	})
}
