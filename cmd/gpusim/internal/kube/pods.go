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

var usualUtilization = topology.Range{Low: 0.8, High: 1}

// podsByNode has the oldest first.
func (f *follower) podsByNode() map[string][]*core.Pod {
	byNode := map[string][]*core.Pod{}
	for _, item := range f.pods.List() {
		if pod := item.(*core.Pod); pod.Status.Phase != core.PodSucceeded && pod.Status.Phase != core.PodFailed {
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

// seat gives each container its GPUs, as a kubelet would. One that has some keeps them.
func (f *follower) seat(before []simcluster.Tenant, pods []*core.Pod) []simcluster.Tenant {
	var waiting []simcluster.Tenant
	for _, pod := range pods {
		for _, c := range pod.Spec.Containers {
			if count := c.Resources.Limits[gpuResource]; count.Value() > 0 {
				t := simcluster.Tenant{Holder: gpu.Holder{Kind: gpu.WorkloadPod, Namespace: pod.Namespace, Pod: pod.Name, Container: c.Name}, Utilization: f.utilizationOf(pod)}
				waiting = append(waiting, slices.Repeat([]simcluster.Tenant{t}, int(min(count.Value(), int64(len(before)))))...)
			}
		}
	}
	seated := make([]simcluster.Tenant, len(before))
	for i, old := range before {
		if k := slices.IndexFunc(waiting, func(t simcluster.Tenant) bool { return t.Holder == old.Holder }); k >= 0 {
			seated[i] = waiting[k]
			waiting = slices.Delete(waiting, k, k+1)
		}
	}
	for i := range seated {
		if seated[i].Kind == "" && len(waiting) > 0 {
			seated[i], waiting = waiting[0], waiting[1:]
		}
	}
	return seated
}

func (f *follower) utilizationOf(pod *core.Pod) topology.Range {
	text, given := pod.Annotations[utilizationAnnotation]
	r, err := topology.ParseRange(text)
	if err == nil {
		return r
	}
	if given {
		f.warn(pod.Namespace+"/"+pod.Name, err.Error())
	}
	return usualUtilization
}
