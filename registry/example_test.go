package registry_test

import (
	"fmt"
	"log"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/registry"
)

func Example() {
	source, err := sim.NewSource()
	if err != nil {
		log.Fatal(err)
	}
	sampler := gpu.NewSampler(source)
	defer func() { _ = sampler.Close() }()

	r := registry.New(sampler)
	defer r.Close()
	entry, err := r.Register("0", registry.Change{Pool: gpu.Some("production"), Tags: gpu.Some([]string{"ml"})})
	fmt.Println(entry.Device.PCIBusID, entry.Pool, entry.Tags, err)
	// Output: 0000:18:00.0 production [ml] <nil>
}
