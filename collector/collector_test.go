package collector_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

func simulated(t *testing.T) *gpu.Sampler {
	gpus := Must(sim.ParseGPUs("H100+busy,H100+mig+busy,T4,RTX5070Ti"))
	sampler := gpu.NewSampler(Must(sim.NewSource(sim.WithGPUs(gpus...))))
	t.Cleanup(func() { Check(sampler.Close()) })
	return sampler
}

func TestEveryGroupIsCleanAndHasSeries(t *testing.T) {
	sampler := simulated(t)
	presence := len(Gather(t, collector.New(sampler, collector.WithOnlyGroups())).Values(""))
	Equal(t, "series with no group: 3 of the driver and 2 of each GPU", presence, 11)
	for _, g := range collector.Groups() {
		c := collector.New(sampler, collector.WithOnlyGroups(g.Name))
		s := Gather(t, c)
		AtLeast(t, "series with the group "+g.Name, len(s.Values("")), presence+1)
		// Prometheus sets these two labels itself.
		Lacks(t, "scrape of "+g.Name, string(s), "{job=", ",job=", "{instance=", ",instance=")
		Equal(t, g.Name+" lint", fmt.Sprint(Must(testutil.CollectAndLint(c))), "[]")
	}
}

func TestGroupsCanBeSwitched(t *testing.T) {
	sampler := simulated(t)
	s := Gather(t, collector.New(sampler))
	s.Want(t, "gpu_process_info")
	s.Want(t, "gpu_nvlink_link_state")
	s = Gather(t, collector.New(sampler, collector.WithGroup("power", false), collector.WithGroup("process", true)))
	s.Want(t, "gpu_power_watts")
	s.Want(t, "gpu_process_info gpu=0", 1)

	err := prometheus.NewRegistry().Register(collector.New(sampler, collector.WithGroup("powr", false)))
	ErrorContains(t, "error for an unknown group", err, `"powr"; there are use,`)
}

type fixed gpu.Snapshot

func (f *fixed) Snapshot() *gpu.Snapshot { return (*gpu.Snapshot)(f) }

func TestProcessesAreCapped(t *testing.T) {
	var processes []gpu.Process
	for pid := range 1000 {
		processes = append(processes, gpu.Process{PID: pid, Name: "\xff\n", MemoryBytes: gpu.Some(float64(pid))})
	}
	crowded := gpu.GPU{Status: gpu.StatusUp, Readings: gpu.Readings{Processes: gpu.Some(processes)}}
	snapshot := &fixed{GPUs: []gpu.GPU{crowded}}
	s := Gather(t, collector.New(snapshot, collector.WithGroup("process", true)))
	s.Want(t, "gpu_processes", 1000)
	s.Want(t, "gpu_process_info pid=936", 1)
	s.Want(t, "gpu_process_info pid=935")
	Equal(t, "the snapshot's order", processes[0].PID, 0)
}

func TestWrappingRegistererLeavesSharedLabelsAlone(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	prometheus.WrapRegistererWith(prometheus.Labels{"a": "b"}, registry).MustRegister(collector.New(simulated(t)))
	for _, family := range Must(registry.Gather()) {
		for _, m := range family.GetMetric() {
			Equal(t, "first label of "+family.GetName(), m.GetLabel()[0].GetName(), "a")
		}
	}
}

func TestEmbeddingLinksLittle(t *testing.T) {
	deps := string(Must(exec.Command("go", "list", "-deps", "../examples/embed").Output()))
	Lacks(t, "packages that the example links", deps, "starlark", "grpc", "k8s.io", "kingpin", "exporter-toolkit")

	const unlessStandard = "{{if not .Standard}}{{.ImportPath}}{{end}}"
	outside := string(Must(exec.Command("go", "list", "-deps", "-f", unlessStandard, "./gpu").Output()))
	DeepEqual(t, "what the model needs beyond the standard library", strings.Fields(outside), []string{
		"github.com/gputl/gputl/internal/base/identity",
		"github.com/gputl/gputl/collector/gpu",
	})
}
