//go:build linux

package workload_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/collector/workload"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

// BenchmarkSlices gathers and writes the metrics of 56 MIG instances. It does so without a tracker, and with one that
// finds a pod at work on each instance.
func BenchmarkSlices(b *testing.B) {
	sampler := gpu.NewSampler(Must(sim.NewSource(sim.WithGPUs(Must(sim.ParseGPUs("H100+mig+busy:8"))...))))
	m := &machine{procfs: b.TempDir(), gpus: sampler.Snapshot().GPUs}
	Check(sampler.Close())
	var claims []workload.Claim
	aliases := map[string]gpu.Holder{}
	for _, g := range m.gpus {
		for i, p := range g.Readings.Processes.Or(nil) {
			claim := pod(fmt.Sprint("train-", p.PID), g.Readings.MIGInstances[i].Devices[0].UUID)
			claims = append(claims, claim)
			id := fmt.Sprintf("%064x", p.PID)
			aliases[id] = claim.Holder
			WriteFile(m.procfs, fmt.Sprint(p.PID, "/cgroup"), "0::/kubepods/pod"+podUID+"/"+id+"\n")
		}
	}
	source := fixed(aliases, claims...)
	tracker := workload.NewTracker(m, workload.WithProcfs(m.procfs), workload.WithSource(source, time.Hour))
	defer tracker.Close()
	tracker.Refresh(b.Context(), "script")
	m.read()
	Eventually(b, "all pods are measured", func() bool {
		return len(Gather(b, tracker).Values("gpu_workload_memory_used_bytes")) == 56
	})

	for name, collectors := range map[string][]prometheus.Collector{
		"without": {collector.New(m)},
		"with":    {collector.New(m), tracker},
	} {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors...)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				m.read()
				for _, family := range Must(registry.Gather()) {
					Must(expfmt.MetricFamilyToText(io.Discard, family))
				}
			}
		})
	}
}
