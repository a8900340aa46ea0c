package kube

import (
	"cmp"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/sim/simcluster"
	"github.com/gputl/gputl/internal/sim/topology"
)

const utilizationAnnotation = "run.ai/simulated-gpu-utilization"

var defaultUtilization = topology.Range{Low: 0.8, High: 1}

// podsByNode returns each node's unfinished pods, oldest first.
func (f *follower) podsByNode() map[string][]*core.Pod {
	byNode := map[string][]*core.Pod{}
	for _, item := range f.pods.List() {
		pod := item.(*core.Pod)
		if pod.Status.Phase != core.PodSucceeded && pod.Status.Phase != core.PodFailed {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pod)
		}
	}
	for _, pods := range byNode {
		slices.SortFunc(pods, func(a, b *core.Pod) int {
			return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
		})
	}
	return byNode
}

// requests returns one tenant for each GPU that the pods' containers ask for, up to gpuCount for one container.
func (f *follower) requests(pods []*core.Pod, gpuCount int) []simcluster.Tenant {
	var tenants []simcluster.Tenant
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			limit := container.Resources.Limits[gpuResource]
			holder := gpu.Holder{
				Kind:      gpu.WorkloadPod,
				Namespace: pod.Namespace,
				Pod:       pod.Name,
				Container: container.Name,
			}
			count := min(limit.Value(), int64(gpuCount))
			if count > 0 {
				tenant := simcluster.Tenant{Holder: holder, Utilization: f.utilizationOf(pod)}
				tenants = append(tenants, slices.Repeat([]simcluster.Tenant{tenant}, int(count))...)
			}
		}
	}
	return tenants
}

// allocate gives each waiting tenant a GPU, as a kubelet would. A container that already has GPUs keeps them.
func allocate(before, waiting []simcluster.Tenant) []simcluster.Tenant {
	after := make([]simcluster.Tenant, len(before))
	for i, previous := range before {
		found := slices.IndexFunc(waiting, func(t simcluster.Tenant) bool { return t.Holder == previous.Holder })
		if found >= 0 {
			after[i] = waiting[found]
			waiting = slices.Delete(waiting, found, found+1)
		}
	}
	for i := range after {
		isFree := after[i].Kind == ""
		if isFree && len(waiting) > 0 {
			after[i] = waiting[0]
			waiting = waiting[1:]
		}
	}
	return after
}

func (f *follower) utilizationOf(pod *core.Pod) topology.Range {
	text, given := pod.Annotations[utilizationAnnotation]
	if !given {
		return defaultUtilization
	}
	utilization, err := topology.ParseRange(text)
	if err != nil {
		f.warn(pod.Namespace+"/"+pod.Name, err.Error())
		return defaultUtilization
	}
	return utilization
}
