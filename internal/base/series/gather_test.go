package series_test

import (
	"fmt"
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
	sampler := gpu.NewSampler(Must(sim.NewSource(sim.WithGPUs(Must(sim.ParseGPUs("H100+mig,T4:11"))...))))
	defer func() { Check(sampler.Close()) }()
	snapshot := fixed{sampler.Snapshot()}
	own, broken := []prometheus.Collector{collector.New(snapshot), dcgm.New(snapshot)}, collector.New(nil)

	families, err := series.Gatherer{Own: append(own, broken)}.Gather()
	Equal(t, "a panic is an error", strings.Contains(fmt.Sprint(err), "panicked"), true)
	var text strings.Builder
	for _, f := range families {
		Must(expfmt.MetricFamilyToText(&text, f))
	}
	Equal(t, "the same lines", slices.Equal(slices.Sorted(strings.Lines(text.String())), slices.Sorted(strings.Lines(string(Gather(t, own...))))), true)
}
