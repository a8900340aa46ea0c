// Package fabric turns what the driver says of a GPU's NVSwitch fabric into the model,
// so that NVML and a report of nvidia-smi give the same reading.
package fabric

import (
	"cmp"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// A Status is the result of a registration that has completed.
type Status int

// The results of a registration.
const (
	Success Status = iota
	NotSupported
	Failure
)

// Info is the driver's record of the fabric.
type Info struct {
	State  gpu.FabricState
	Status Status
	// StatusText names the error of a Failure.
	StatusText string
	// Summary is "" before driver 580.
	Summary gpu.FabricHealth
	// VGPUHost is true if the GPU is shared out to virtual machines.
	VGPUHost bool

	// These are the health mask. Each is absent if the driver does not say.
	DegradedBandwidth     gpu.Flag
	RouteRecovery         gpu.Flag
	RouteUnhealthy        gpu.Flag
	AccessTimeoutRecovery gpu.Flag
	Misconfigured         gpu.Flag
	NoPartition           gpu.Flag
	// Misconfiguration says what is wrong if Misconfigured is true.
	Misconfiguration string
}

// Reading returns the GPU's place in the fabric.
func (i Info) Reading() gpu.Fabric {
	switch {
	case i.State == "":
		return gpu.Fabric{}
	case i.State != gpu.FabricCompleted:
		return gpu.Fabric{State: i.State, Health: i.Summary}
	case i.Status == NotSupported && i.VGPUHost:
		// The host's driver never registers, since each guest does.
		return gpu.Fabric{}
	case i.Status == NotSupported:
		// A GPU with no NVSwitch has no state at all. This one has a switch, and does not try to register.
		return gpu.Fabric{State: gpu.FabricExcluded}
	case i.Status == Failure:
		return gpu.Fabric{State: gpu.FabricFailed, Health: i.Summary, Cause: i.StatusText}
	}

	health, causes := i.readMask()
	f := gpu.Fabric{State: gpu.FabricCompleted, Health: cmp.Or(i.Summary, health)}
	if f.Health != gpu.FabricHealthy {
		f.Cause = strings.Join(causes, "; ")
	}
	return f
}

// readMask derives the health from the mask, by the same rule as the drivers that give a summary.
// It lists the causes with the worst first.
func (i Info) readMask() (health gpu.FabricHealth, causes []string) {
	misconfigured := "the configuration is incorrect"
	if i.Misconfiguration != "" {
		misconfigured += " (" + i.Misconfiguration + ")"
	}
	conditions := []struct {
		holds  gpu.Flag
		health gpu.FabricHealth
		cause  string
	}{
		{i.RouteUnhealthy, gpu.FabricUnhealthy, "a route is unhealthy"},
		{i.AccessTimeoutRecovery, gpu.FabricUnhealthy, "the GPU is recovering from an access timeout"},
		{i.Misconfigured, gpu.FabricUnhealthy, misconfigured},
		{i.NoPartition, gpu.FabricUnhealthy, "the GPU is in no partition"},
		{i.DegradedBandwidth, gpu.FabricLimited, "bandwidth is degraded"},
		{i.RouteRecovery, gpu.FabricLimited, "a route is being recovered"},
	}
	anyKnown := false
	for _, c := range conditions {
		anyKnown = anyKnown || c.holds.Present()
		if c.holds.Or(false) {
			health = cmp.Or(health, c.health)
			causes = append(causes, c.cause)
		}
	}
	if anyKnown && health == "" {
		return gpu.FabricHealthy, nil
	}
	return health, causes
}
