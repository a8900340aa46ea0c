package testkit

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// A Scrape is metrics in the text format.
type Scrape string

// Gather scrapes collectors, with all the checks that a registry has.
func Gather(t testing.TB, collectors ...prometheus.Collector) Scrape {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collectors...)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, f := range families {
		Must(expfmt.MetricFamilyToText(&text, f))
	}
	return Scrape(text.String())
}

// lastParsed saves tests that ask one scrape many questions from parsing it for each.
var lastParsed struct {
	sync.Mutex
	scrape   Scrape
	families []*dto.MetricFamily
}

// parse sorts series by their labels and refuses repeats, as a registry does and gputld does not.
func (s Scrape) parse() []*dto.MetricFamily {
	lastParsed.Lock()
	defer lastParsed.Unlock()
	if s != lastParsed.scrape {
		parser := expfmt.NewTextParser(model.UTF8Validation)
		byName := Must(parser.TextToMetricFamilies(strings.NewReader(string(s))))
		unsorted := func() ([]*dto.MetricFamily, error) { return slices.Collect(maps.Values(byName)), nil }
		lastParsed.scrape = s
		lastParsed.families = Must(prometheus.Gatherers{prometheus.GathererFunc(unsorted)}.Gather())
	}
	return lastParsed.families
}

// Values returns the values of a metric's series that have all the labels,
// each given as name=value. The name "" stands for every metric.
func (s Scrape) Values(name string, labels ...string) (values []float64) {
	for _, family := range s.parse() {
		if name != "" && name != family.GetName() {
			continue
		}
		for _, m := range family.GetMetric() {
			missing := slices.Clone(labels)
			for _, pair := range m.GetLabel() {
				label := pair.GetName() + "=" + pair.GetValue()
				missing = slices.DeleteFunc(missing, func(wanted string) bool { return wanted == label })
			}
			if len(missing) == 0 {
				values = append(values, m.GetGauge().GetValue()+m.GetCounter().GetValue())
			}
		}
	}
	return values
}

// Has reports whether a selector, such as "gpu_up gpu=3", picks series with exactly these values.
func (s Scrape) Has(selector string, want ...float64) bool {
	return slices.Equal(s.pick(selector), want)
}

// Want fails the test unless Has. With no values, it wants no such series.
func (s Scrape) Want(t testing.TB, selector string, want ...float64) {
	t.Helper()
	if !s.Has(selector, want...) {
		t.Errorf("%s = %s, want %s", selector, describe(s.pick(selector)), describe(want))
	}
}

func (s Scrape) pick(selector string) []float64 {
	words := strings.Fields(selector)
	return s.Values(words[0], words[1:]...)
}

func describe(values []float64) string {
	if len(values) == 0 {
		return "absent"
	}
	return fmt.Sprint(values)
}
