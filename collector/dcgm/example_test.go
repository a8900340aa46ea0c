package dcgm_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/gputl/gputl/collector/dcgm"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
)

func Example() {
	counters, err := dcgm.ParseCounters(strings.NewReader("DCGM_FI_DEV_FB_TOTAL, gauge, All memory, in MiB."))
	if err != nil {
		log.Fatal(err)
	}
	source, err := sim.NewSource(sim.WithGPUs(sim.GPU{Model: "T4"}))
	if err != nil {
		log.Fatal(err)
	}
	sampler := gpu.NewSampler(source)
	defer func() { _ = sampler.Close() }()

	fmt.Println(testutil.ToFloat64(dcgm.New(sampler, dcgm.WithCounters(counters))))
	// Output: 15360
}
