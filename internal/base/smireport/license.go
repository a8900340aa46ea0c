package smireport

import (
	"strings"

	"github.com/gputl/gputl/collector/gpu"
)

// licensedOf reads a vGPU's licence. Its status is such as "Licensed (Expiry: ...)" or "Unlicensed (Restricted)".
func licensedOf(g *node) gpu.Flag {
	// With the vGPU driver, a GPU on bare metal or passed through has the section too.
	// A part of a report may lack the mode, and is then taken for a guest's.
	mode := virtualizationOf(g)
	if mode != "" && mode != "vgpu" {
		return gpu.Flag{}
	}
	var licensed gpu.Flag
	for _, status := range g.child("vgpu_software_licensed_product", "grid_licensed_product").all("license_status") {
		if strings.HasPrefix(status.value, "Licensed") {
			return gpu.Some(true)
		}
		if strings.HasPrefix(status.value, "Unlicensed") {
			licensed = gpu.Some(false)
		}
	}
	return licensed
}
