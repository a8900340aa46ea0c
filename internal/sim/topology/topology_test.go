package topology

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func TestValuesOfFakeGPUOperator(t *testing.T) {
	f := Must(Read(WriteFile(t.TempDir(), "values.yaml", "\ufeff"+strings.ReplaceAll(`
devicePlugin: {image: {tag: x}}
topology:
  migStrategy: mixed
  nodePools:
    old: {gpuCount: 2, gpuProduct: Tesla-K80, gpuMemory: 11441, otherDevices: []}
    default: {gpuCount: 8, gpuProduct: NVIDIA-H100-80GB-HBM3, gpuMemory: 81920, nodes: 3}
    profile: {gpu: {backend: fake, profile: a100}, numa: {zones: 2}, nic: 1}
    changed:
      gpu:
        profile: h100
        overrides: {device_count: 4, device_defaults: {name: My H100, memory: {total_bytes: 2147483648}}}
    a100: {gpuCount: 1, gpuProduct: NVIDIA-A100-SXM4-80GB}
`, "\n", "\r\n"))))
	for name, want := range map[string]string{
		"":        "3 8 NVIDIA H100 80GB HBM3 Hopper 81920",
		"old":     "1 2 Tesla K80  11441",
		"a100":    "1 1 NVIDIA A100-SXM4-80GB Ampere 81920",
		"profile": "1 8 NVIDIA A100-SXM4-40GB Ampere 40960",
		"changed": "1 4 My H100 Hopper 2048",
	} {
		p := Must(f.Pool(name))
		sampler := gpu.NewSampler(Must(sim.NewSource(sim.WithGPUs(p.GPUs()...))))
		gpus := sampler.Snapshot().GPUs
		Check(sampler.Close())
		memoryMiB := gpus[0].Readings.Memory.TotalBytes.Or(0) / (1 << 20)
		Equal(t, name, fmt.Sprintln(*p.Nodes, len(gpus), gpus[0].Model, gpus[0].Architecture, memoryMiB), want+"\n")
	}
}

func TestErrors(t *testing.T) {
	withPool := func(pool string) string { return "topology: {nodePools: {a: " + pool + "}}\n" }
	withT4 := func(more string) string { return withPool("{gpuCount: 1, gpuProduct: T4, " + more + "}") }
	withSimulation := func(simulation string) string { return withT4("nodes: 1") + "simulation: " + simulation }
	for text, want := range map[string]string{
		"":                                   "has no pool",
		"topology: {nodePools: [{name: a}]}": "is a list, but must be a map",
		"topology: {nodepools: {}}":          "did you mean nodePools?",

		withPool(""):              "nodePools.a: gpuCount must be",
		withPool("{node: 2}"):     "did you mean nodes?",
		withPool("{migg: true}"):  "did you mean mig?",
		withPool("{gpu: 8}"):      "gpu must look like",
		withT4("gpuMemory: 80"):   "MiB of memory, not 80",
		withT4("gpuMemory: 80Gi"): "line 1: cannot unmarshal !!str `80Gi`",
		withT4("mig: true"):       "has no MIG",

		withSimulation("{falts: []}"):                    "line 2: there is no key falts; did you mean faults?",
		withSimulation("{jobs: [{utilization: 30-10}]}"): "line 2: a utilisation must be percentages such as 10-30",
		withSimulation("{faults: [{at: 5}]}"):            "line 2: a time must look like 20s",
		withSimulation("{workloads: {busy: 60}}"):        "add up to 1",

		"cluster: {nodePools: {a: {gpu: {profile: h10}}}}": "cluster.nodePools.a: " +
			`a pool needs gpuCount and gpuProduct if there is no built-in profile "h10"`,
	} {
		_, err := Read(WriteFile(t.TempDir(), "t.yaml", text))
		ErrorContains(t, text, err, want)
	}
}
