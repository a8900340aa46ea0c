package series_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/dcgm"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/sim"
	"github.com/gputl/gputl/internal/base/series"
	. "github.com/gputl/gputl/internal/dev/testkit"
)

type fixed struct{ s *gpu.Snapshot }

func (f fixed) Snapshot() *gpu.Snapshot { return f.s }

func TestAGathererGivesWhatARegistryDoes(t *testing.T) {
	gpus := Must(sim.ParseGPUs("H100+mig,T4:11"))
	sampler := gpu.NewSampler(Must(sim.NewSource(sim.WithGPUs(gpus...))))
	defer func() { Check(sampler.Close()) }()
	snapshot := fixed{sampler.Snapshot()}
	own := []prometheus.Collector{collector.New(snapshot), dcgm.New(snapshot)}
	broken := collector.New(nil)

	families, err := series.Gatherer{Own: append(own, broken)}.Gather()
	ErrorContains(t, "error", err, "panicked")
	var text strings.Builder
	for _, f := range families {
		Must(expfmt.MetricFamilyToText(&text, f))
	}
	got := slices.Sorted(strings.Lines(text.String()))
	want := slices.Sorted(strings.Lines(string(Gather(t, own...))))
	DeepEqual(t, "lines", got, want)
}
