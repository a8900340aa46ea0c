package kubelet

import (
	"regexp"
	"strings"

	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

var (
	// gpuResource matches the usual names of GPU resources. Other kinds of device are under nvidia.com too.
	gpuResource = regexp.MustCompile(`^nvidia\.com/(gpu|mig-)`)
	// gpuDeviceID recognises a GPU by its id, since a site can give the resource any name.
	gpuDeviceID = regexp.MustCompile(`^(GPU-|MIG-|nvidia\d)`)
	anyUUID     = regexp.MustCompile(`(GPU|MIG)-[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}`)
	// draWholeGPU captures the minor number by which NVIDIA's DRA driver names a whole GPU. The driver names a MIG
	// instance by its placement, which only root can look up.
	draWholeGPU = regexp.MustCompile(`^gpu-(\d+)$`)
)

// devicesOf returns the ids of a container's GPUs and MIG instances, from device plugins and from DRA.
func devicesOf(container *podresources.ContainerResources) []string {
	var ids []string
	for _, devices := range container.GetDevices() {
		isGPUResource := gpuResource.MatchString(devices.GetResourceName())
		for _, id := range devices.GetDeviceIds() {
			if isGPUResource || gpuDeviceID.MatchString(id) {
				ids = append(ids, id)
			}
		}
	}
	for _, claim := range container.GetDynamicResources() {
		for _, resource := range claim.GetClaimResources() {
			if isNVIDIAResource(resource) {
				ids = append(ids, draDeviceID(resource))
			}
		}
	}
	return ids
}

func isNVIDIAResource(resource *podresources.ClaimResource) bool {
	for _, device := range resource.GetCdiDevices() {
		if strings.HasPrefix(device.GetName(), "k8s.gpu.nvidia.com/") {
			return true
		}
	}
	return resource.GetDriverName() == "gpu.nvidia.com"
}

// draDeviceID returns the id of a device of NVIDIA's DRA driver, as a workload.Claim names it.
func draDeviceID(resource *podresources.ClaimResource) string {
	name := resource.GetDeviceName()
	if uuid := anyUUID.FindString(name); uuid != "" {
		return uuid
	}
	for _, device := range resource.GetCdiDevices() {
		if uuid := anyUUID.FindString(device.GetName()); uuid != "" {
			return uuid
		}
	}
	if match := draWholeGPU.FindStringSubmatch(name); match != nil {
		return "nvidia" + match[1]
	}
	// No GPU has this id, so the Tracker counts it as an unresolved device.
	return "dra:" + name
}
