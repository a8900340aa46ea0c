package nvidia_test

import (
	"fmt"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/nvidia"
)

// With no driver, a snapshot says why, and the sampler keeps trying. Leave out the option to read real GPUs.
func ExampleNewSource() {
	sampler := gpu.NewSampler(nvidia.NewSource(nvidia.WithLibrary("/nowhere/libnvidia-ml.so.1")))
	defer func() { _ = sampler.Close() }()

	snapshot := sampler.Snapshot()
	if snapshot.DriverError != nil {
		fmt.Println(snapshot.DriverError.Reason)
	}
	for _, g := range snapshot.GPUs {
		fmt.Println(g.Model, g.Readings.TemperatureCelsius)
	}
	// Output: library_not_found
}
