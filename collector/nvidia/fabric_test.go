//go:build linux && cgo && !gpu

package nvidia

import (
	"fmt"
	"testing"
	"time"

	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestFabric(t *testing.T) {
	type keys = map[string]int64
	// Version 2 has the mask, and no summary. From the lowest bits up: bandwidth, route recovery, route unhealthy,
	// access timeout, configuration and partition.
	version2 := func(mask int64) keys { return keys{"fabric.old": 1, "fabric.mask": mask} }
	for name, c := range map[string]struct {
		set  keys
		want string
	}{
		"no NVSwitch":     {keys{"fabric.state": 0, "fabric.status": fakenvml.NotSupported, "fabric.mask": 0x55}, "//"},
		"registering":     {keys{"fabric.state": 2, "fabric.status": 999, "fabric.health": 0}, "in_progress//"},
		"failed":          {keys{"fabric.status": 999, "fabric.health": 2}, "failed/unhealthy/NVML error 999"},
		"no resources":    {keys{"fabric.status": 23, "fabric.health": 0}, "failed//Insufficient Resources"},
		"degraded GPU":    {keys{"fabric.status": fakenvml.NotSupported}, "excluded//"},
		"host of vGPUs":   {keys{"fabric.status": fakenvml.NotSupported, "virtualization": 3}, "//"},
		"only a summary":  {keys{"fabric.health": 3}, "completed/limited/"},
		"both":            {keys{"fabric.health": 3, "fabric.mask": 0xa9}, "completed/limited/bandwidth is degraded"},
		"summary decides": {keys{"fabric.health": 1, "fabric.mask": 0x9a}, "completed/healthy/"},

		"empty mask":     {version2(0), "completed//"},
		"all bits set":   {version2(0xffffffff), "completed//"},
		"all is well":    {version2(0x11aa), "completed/healthy/"},
		"bandwidth":      {version2(0xa9), "completed/limited/bandwidth is degraded"},
		"route recovery": {version2(0xa6), "completed/limited/a route is being recovered"},
		"route":          {version2(0x99), "completed/unhealthy/a route is unhealthy; bandwidth is degraded"},
		"access timeout": {version2(0x6a), "completed/unhealthy/the GPU is recovering from an access timeout"},
		"configuration": {
			version2(0x5aa), "completed/unhealthy/the configuration is incorrect (insufficient NVLinks)",
		},
		"partition": {version2(0x21aa), "completed/unhealthy/the GPU is in no partition"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1)
			lib.All().SetAll(c.set)
			f := r.read(time.Second).GPUs[0].Readings.Fabric
			Equal(t, "fabric", fmt.Sprintf("%s/%s/%s", f.State, f.Health, f.Cause), c.want)
		})
	}
}
