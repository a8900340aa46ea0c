package sim_test

import (
	"fmt"
	"log"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
)

// A test of your own exporter can break a simulated GPU.
func ExampleSource_Fault() {
	source, err := sim.NewSource(sim.WithGPUs(sim.GPU{Model: "A100"}))
	if err != nil {
		log.Fatal(err)
	}
	if err := source.Fault("0", "remap_pending"); err != nil {
		log.Fatal(err)
	}
	sampler := gpu.NewSampler(source)
	defer func() { _ = sampler.Close() }()
	fmt.Println(sampler.Snapshot().GPUs[0].Readings.RemappedRows.Pending)
	// Output: true
}
