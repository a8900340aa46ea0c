package text

import (
	"slices"
	"strings"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/api"
)

// ShortModel leaves out the words that nearly all model names start with.
func ShortModel(model string) string {
	model = strings.TrimPrefix(model, "NVIDIA ")
	return strings.TrimPrefix(model, "GeForce ")
}

// Name returns the shortest id of a GPU: its index, or else its PCI address, or else its UUID.
func Name(g *api.GPU) string {
	switch {
	case g.Index.Present() && g.Status != gpu.StatusMissing:
		return g.Index.String()
	case g.PCIBusID != "":
		return g.PCIBusID
	case strings.HasPrefix(g.UUID, "index:?"): // A part of a report does not say which GPU it is about.
		return "?"
	}
	return g.UUID
}

// Names lists the Name of each GPU, given its UUID. A GPU that is not in the list keeps its UUID.
func Names(list api.GPUList, uuids ...string) string {
	names := slices.Clone(uuids)
	for i, uuid := range uuids {
		if g := list.Find(uuid); g != nil {
			names[i] = Name(g)
		}
	}
	return strings.Join(names, ", ")
}

// Holder names a pod, a job, a container or a user.
func Holder(h gpu.Holder) string {
	switch h.Kind {
	case gpu.WorkloadPod:
		return "pod " + Join("/", h.Namespace, h.Pod, h.Container)
	case gpu.WorkloadSlurm:
		return Join(" ", "job", h.SlurmJob, Labelled("of", h.User))
	case gpu.WorkloadContainer:
		return "container " + h.Container
	}
	return "user " + h.User
}

// Place names the GPU or the MIG instance that a workload holds, as in "3" or "3.1".
func Place(g *api.GPU, w gpu.Workload) string { return Join(".", Name(g), w.GPUInstance.String()) }
