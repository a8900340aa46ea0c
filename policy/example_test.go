package policy_test

import (
	"fmt"
	"log"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/health"
	"github.com/gputl/gputl/policy"
)

func ExampleLoad() {
	p, err := policy.Load("../examples/policies")
	if err != nil {
		log.Fatal(err)
	}
	source, err := sim.NewSource(sim.WithGPUs(sim.GPU{Model: "H100"}, sim.GPU{Model: "T4"}))
	if err != nil {
		log.Fatal(err)
	}
	sampler := gpu.NewSampler(source)
	defer func() { _ = sampler.Close() }()
	monitor, err := health.NewMonitor(sampler, health.WithRules(p.HealthRules()))
	if err != nil {
		panic(err)
	}
	defer func() { _ = monitor.Close() }()

	for _, pool := range p.Decide(monitor.Refresh()).Pools {
		fmt.Println(pool.Name, len(pool.Members))
	}
	// Output:
	// basic 2
	// development 2
	// production 1
}
