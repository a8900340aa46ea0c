package gpu_test

import (
	"fmt"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
)

// One GPU that fails costs nothing of the others, and has no readings in place of zeros.
func ExampleSampler() {
	source, _ := sim.NewSource(sim.WithGPUs(sim.GPU{Model: "H100"}, sim.GPU{Model: "T4"}))
	_ = source.Fault("1", "lost")

	sampler := gpu.NewSampler(source)
	defer func() { _ = sampler.Close() }()
	for _, g := range sampler.Snapshot().GPUs {
		limit, known := g.Readings.PowerLimitWatts.Get()
		fmt.Println(g.Index, g.Status, limit, known)
	}
	// Output:
	// 0 up 700 true
	// 1 lost 0 false
}
