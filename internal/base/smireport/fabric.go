package smireport

import (
	"fmt"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/fabric"
)

var (
	fabricStates = map[string]gpu.FabricState{
		"not_started": gpu.FabricNotStarted,
		"in_progress": gpu.FabricInProgress,
		"completed":   gpu.FabricCompleted,
	}
	fabricSummaries = map[string]gpu.FabricHealth{
		"healthy":          gpu.FabricHealthy,
		"unhealthy":        gpu.FabricUnhealthy,
		"limited_capacity": gpu.FabricLimited,
	}
)

// fabricOf reads a GPU's "Fabric" section.
func fabricOf(g *node) gpu.Fabric {
	section := g.child("fabric")
	health := section.child("health")
	info := healthMaskOf(health)
	info.State = fabricStates[normalise(section.text("state"))]
	info.Summary = fabricSummaries[normalise(health.text("summary"))]
	info.VGPUHost = virtualizationOf(g) == "host_vgpu"

	// Here the name of an error is the reading itself.
	status := rawValue(section.child("status"))
	switch normalise(status) {
	case "success", "nvml_success", "n_a", "":
		info.Status = fabric.Success
	case "not_supported", "nvml_error_not_supported":
		info.Status = fabric.NotSupported
	default:
		info.Status = fabric.Failure
		info.StatusText = printable(status)
	}
	return info.Reading()
}

func healthMaskOf(health *node) fabric.Info {
	isBad := func(name, bad, good string) gpu.Flag {
		word := normalise(health.text(name))
		if word != bad && word != good {
			return gpu.Flag{}
		}
		return gpu.Some(word == bad)
	}
	info := fabric.Info{
		DegradedBandwidth:     isBad("bandwidth", "degraded", "full"),
		RouteRecovery:         isBad("route_recovery_in_progress", "true", "false"),
		RouteUnhealthy:        isBad("route_unhealthy", "true", "false"),
		AccessTimeoutRecovery: isBad("access_timeout_recovery", "true", "false"),
		NoPartition:           isBad("partition_assigned", "false", "true"),
	}

	configuration := health.child("incorrect_configuration")
	value := rawValue(configuration)
	// This value is a reading, though it starts like "Insufficient Permissions", which is none.
	tooFewLinks := strings.HasPrefix(normalise(value), "insufficient_nvlink")
	switch {
	case value == "None":
		info.Misconfigured = gpu.Some(false)
	case configuration.hasValue(), tooFewLinks:
		info.Misconfigured = gpu.Some(true)
		info.Misconfiguration = printable(value)
	}
	return info
}

// virtualizationOf returns the GPU's mode, such as "none", "pass_through", "vgpu" or "host_vgpu", or "".
func virtualizationOf(g *node) string {
	return normalise(g.child("gpu_virtualization_mode").text("virtualization_mode"))
}

// rawValue returns a field's value, even if that is an error.
func rawValue(n *node) string {
	if n == nil {
		return ""
	}
	return n.value
}

// printable makes a report's words fit for a message of one line.
func printable(value string) string {
	return fmt.Sprintf("%.60s", singleSpaced(value))
}
