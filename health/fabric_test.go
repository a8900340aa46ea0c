package health_test

import (
	"testing"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/health"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// reviewReadings evaluates the saved report of one GPU.
func reviewReadings(r gpu.Readings) health.Verdict {
	id := gpu.Device{UUID: "GPU-0", Index: gpu.Some(0), PCIBusID: address(0)}
	g := gpu.GPU{Device: id, Status: gpu.StatusUp, Readings: r}
	return Must(health.Review(&gpu.Snapshot{GPUs: []gpu.GPU{g}}, nil)).GPUs[g.UUID]
}

func TestFabricInASavedReport(t *testing.T) {
	for state, want := range map[gpu.FabricState]string{
		"":                   healthy,
		gpu.FabricCompleted:  healthy,
		gpu.FabricNotStarted: "degraded check_driver not_registered",
		gpu.FabricInProgress: "degraded check_driver not_registered",
		gpu.FabricExcluded:   "degraded check_driver excluded",
		gpu.FabricFailed:     "unhealthy check_driver registration_failed",
	} {
		Equal(t, string(state), describe(reviewReadings(gpu.Readings{Fabric: gpu.Fabric{State: state}})), want)
	}
}

func TestFabricMessageGivesTheCause(t *testing.T) {
	f := gpu.Fabric{State: gpu.FabricCompleted, Health: gpu.FabricUnhealthy, Cause: "a route is unhealthy"}
	message := reviewReadings(gpu.Readings{Fabric: f}).Findings[0].Message
	Equal(t, "message", message, "The driver says that the fabric is unhealthy: a route is unhealthy.")
}

func TestUnregisteredGPUInMIGModeIsNotDrained(t *testing.T) {
	running(t, "H100+mig", func(n *node) {
		n.set(0, func(c *card) { c.Fabric = gpu.Fabric{State: gpu.FabricInProgress} })
		n.want(0, healthy)
		n.wait(11 * time.Minute)
		n.want(0, "degraded check_driver not_registered")
	})
}
