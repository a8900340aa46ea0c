package smi_test

import (
	"fmt"
	"log"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/smi"
)

// A saved report is a Source like any other.
func ExampleOpen() {
	source, err := smi.Open("testdata/v100-418.txt")
	if err != nil {
		log.Fatal(err)
	}
	sampler := gpu.NewSampler(source)
	defer func() { _ = sampler.Close() }()
	for _, g := range sampler.Snapshot().GPUs {
		fmt.Println(g.Model, g.Status)
	}
	// Output: Tesla V100-PCIE-16GB up
}
