//go:build linux && cgo

package main

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/gputl/gputl/internal/dev/fakenvml"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

type fakeKubelet struct {
	podresources.UnimplementedPodResourcesListerServer
	pods []*podresources.PodResources
	hang atomic.Bool
}

func (k *fakeKubelet) List(
	ctx context.Context, _ *podresources.ListPodResourcesRequest,
) (*podresources.ListPodResourcesResponse, error) {
	if k.hang.Load() {
		<-ctx.Done()
	}
	return &podresources.ListPodResourcesResponse{PodResources: k.pods}, ctx.Err()
}

func (k *fakeKubelet) serve(t *testing.T, socket string) (stop func()) {
	s := grpc.NewServer()
	listener := Must(net.Listen("unix", socket))
	podresources.RegisterPodResourcesListerServer(s, k)
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(s.Stop)
	return s.Stop
}

func podWith(name, resource string, ids ...string) *podresources.PodResources {
	devices := []*podresources.ContainerDevices{{ResourceName: resource, DeviceIds: ids}}
	containers := []*podresources.ContainerResources{{Name: "main", Devices: devices}}
	return &podresources.PodResources{Name: name, Namespace: "ml", Containers: containers}
}

func podClaiming(name, driver, device string) *podresources.PodResources {
	p := podWith(name, "")
	claims := []*podresources.ClaimResource{{DriverName: driver, DeviceName: device}}
	p.Containers[0].DynamicResources = []*podresources.DynamicResource{{ClaimResources: claims}}
	return p
}

// The fake's minors run from 7 down to 0.
func TestPodsThroughTheKubelet(t *testing.T) {
	t.Parallel()
	lib := nvml.New(t)
	dir := ShortTempDir(t)
	lib.All().Set("compute.count", 0)
	lib.GPU(7).Partition(1, fakenvml.SevenSlices()...)
	run := func(pid int64, pod string) int64 {
		id := fmt.Sprintf("%064x", pid)
		cgroup := "0::/kubepods/besteffort/pod11111111-2222-3333-4444-555555555555/" + id + "\n"
		WriteFile(dir, fmt.Sprint("proc/", pid, "/cgroup"), cgroup)
		WriteFile(dir, "logs/"+pod+"_ml_main-"+id+".log", "")
		return pid
	}
	lib.GPU(0).SetAll(map[string]int64{
		"compute.count": 1, "compute.0.pid": run(11, "sliced"), "compute.0.memory": 2 << 30,
		"compute.0.utilization": 20,
		"mps.count":             1, "mps.0.pid": run(12, "mps"), "mps.0.memory": 6 << 30,
	})
	lib.GPU(2).SetAll(map[string]int64{
		"compute.count": 1, "compute.0.pid": run(13, "opaque"), "compute.0.memory": 1 << 30,
	})
	k := &fakeKubelet{pods: []*podresources.PodResources{
		podWith("sliced", "nvidia.com/gpu.shared", fakenvml.UUID(0)+"::0"),
		podWith("mps", "nvidia.com/gpu.shared", fakenvml.UUID(0)+"::1"),
		podWith("gke", "nvidia.com/gpu", "nvidia2"),
		podWith("gke-shared", "nvidia.com/gpu", "nvidia2/vgpu1"),
		podWith("gke-mig", "nvidia.com/gpu", "nvidia0/gi7"),
		podWith("mig", "nvidia.com/mig-1g.10gb", "MIG-7-1-1"),
		podWith("old-mig", "nvidia.com/mig-1g.10gb", "MIG-"+fakenvml.UUID(7)+"/9/0"),
		podWith("renamed", "example.com/accelerator", fakenvml.UUID(4)),
		podWith("junk", "nvidia.com/gpu", "junk", "nvidia99", "nvidia0/gi99"),
		podWith("network", "nvidia.com/hostdev", "0", "0000:05:00.0"),
		podClaiming("other-dra", "net.example.com", "gpu-1"),
		podClaiming("dra", "gpu.nvidia.com", "gpu-6"),
		podClaiming("opaque", "gpu.nvidia.com", "gpu-5-mig-1g10gb-19-0"),
		podWith("huge", "example.com/many", strings.Repeat("x", 6<<20)),
	}}
	socket := filepath.Join(dir, "kubelet.sock")
	stop := k.serve(t, socket)
	d := start(t, "--nvml.library="+lib.Path, "--kubelet.socket="+socket,
		"--kubelet.log-dir="+filepath.Join(dir, "logs"), "--path.procfs="+filepath.Join(dir, "proc"), "--dcgm.enable")

	d.Await(t, "gpu_workload_memory_used_bytes workload_pod=opaque", 1<<30)
	s := d.Await(t, "gpu_workload_utilization_ratio workload_pod=sliced", 0.2)
	for pod, place := range map[string]string{
		"sliced": "0", "mps": "0", "gke": "5", "gke-shared": "5",
		"gke-mig": "7 gpu_instance=7", "mig": "7 gpu_instance=8", "old-mig": "7 gpu_instance=9",
		"renamed": "4", "dra": "1", "opaque": "2",
	} {
		const ofAnyPod = "gpu_workload_info kind=pod workload_namespace=ml workload_container=main"
		s.Want(t, ofAnyPod+" workload_pod="+pod+" gpu="+place, 1)
	}
	Equal(t, "workloads", len(s.Values("gpu_workload_info")), 10)
	s.Want(t, "gpu_workload_memory_used_bytes gpu=0", 6<<30, 2<<30)
	s.Want(t, "gpu_workload_utilization_ratio workload_pod=dra", 0)
	s.Want(t, "gpu_workload_source_unresolved_devices source=kubelet", 4)
	s.Want(t, "gpu_allocated", 1, 1, 1, 0, 1, 1, 0, 1)
	s.Want(t, "DCGM_FI_DEV_GPU_TEMP gpu=2 pod=opaque namespace=ml container=main", 62)
	s.Want(t, "DCGM_FI_DEV_FB_USED GPU_I_ID=8 pod=mig", 100)

	lib.RaiseXid(1, 31)
	Eventually(t, "the event names the pod", func() bool {
		return strings.Contains(gputl(t, "--server", d.Web, "events"), "pod ml/dra/main")
	})

	k.hang.Store(true)
	s = d.Await(t, "gpu_workload_source_up source=kubelet", 0)
	s.Want(t, "gpu_up", 1, 1, 1, 1, 1, 1, 1, 1)
	s.Want(t, "gpu_workload_info workload_pod=dra", 1)
	stop()
	restarted := &fakeKubelet{pods: []*podresources.PodResources{podWith("new", "nvidia.com/gpu", fakenvml.UUID(3))}}
	restarted.serve(t, socket)
	d.Await(t, "gpu_workload_info workload_pod=new", 1).Want(t, "gpu_workload_info workload_pod=dra")
}
