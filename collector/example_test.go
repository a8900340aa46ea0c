package collector_test

import (
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
)

func ExampleNew() {
	source, err := sim.NewSource() // On real GPUs: nvidia.NewSource()
	if err != nil {
		log.Fatal(err)
	}
	sampler := gpu.NewSampler(source)
	defer func() { _ = sampler.Close() }()

	registry := prometheus.NewRegistry()
	registry.MustRegister(collector.New(sampler))

	fmt.Println(testutil.GatherAndCount(registry, "gpu_temperature_celsius"))
	// Output: 8 <nil>
}
