package kubelet_test

import (
	"context"
	"fmt"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/collector/workload"
	"github.com/gputl/gputl/collector/workload/kubelet"
)

// With no kubelet at the socket, no GPU has a pod, and gpu_workload_source_up is 0.
func ExampleNewSource() {
	gpus, _ := sim.NewSource()
	sampler := gpu.NewSampler(gpus)
	defer func() { _ = sampler.Close() }()

	pods := kubelet.NewSource("/nowhere/kubelet.sock") // On a node, kubelet.DefaultSocket.
	tracker := workload.NewTracker(sampler, workload.WithSource(pods, 5*time.Second), workload.WithProcfs(""))
	defer tracker.Close()
	tracker.Refresh(context.Background(), pods.Name())
	fmt.Println(len(tracker.Workloads(sampler.Snapshot())), "GPUs have a pod")
	// Output: 0 GPUs have a pod
}
