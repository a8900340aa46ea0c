package workload_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/collector/workload"
)

// bookings stands for a site's own scheduler.
type bookings struct{}

func (bookings) Name() string { return "bookings" }

func (bookings) Allocations(context.Context) (*workload.Allocations, error) {
	claim := workload.Claim{
		Holder:  gpu.Holder{Kind: gpu.WorkloadUser, User: "root"},
		Devices: []string{"0"},
	}
	return &workload.Allocations{Claims: []workload.Claim{claim}}, nil
}

func ExampleWithSource() {
	source, err := sim.NewSource(sim.WithGPUs(sim.GPU{Model: "H100", Load: sim.Idle}))
	if err != nil {
		log.Fatal(err)
	}
	sampler := gpu.NewSampler(source)
	defer func() { _ = sampler.Close() }()
	tracker := workload.NewTracker(sampler, workload.WithSource(bookings{}, time.Minute))
	defer tracker.Close()

	tracker.Refresh(context.Background(), "bookings")
	for _, workloads := range tracker.Workloads(sampler.Snapshot()) {
		fmt.Println(workloads[0].User, "holds it, and uses", workloads[0].MemoryBytes, "bytes")
	}
	// Output: root holds it, and uses 0 bytes
}
