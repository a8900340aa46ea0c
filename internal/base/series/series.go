// Package series sends gauges and counters to a Prometheus registry. Unlike
// prometheus.NewConstMetric it shares label pairs between series and allocates
// in blocks, which is most of the cost of a scrape, and it cannot fail.
package series

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/gputl/gputl/collector/gpu"
)

// A Family is a metric. It is a counter if its name ends in _total, and otherwise a gauge.
type Family struct {
	desc       *prometheus.Desc
	name, help string
	counter    bool
}

// NewFamily describes a metric. Each of its series must have exactly these labels.
func NewFamily(name, help string, labels ...string) *Family {
	return &Family{desc: prometheus.NewDesc(name, help, labels, nil), name: name, help: help, counter: strings.HasSuffix(name, "_total")}
}

// NewForeignFamily describes a metric that follows another program's rules.
// Its series may have any labels, so its collector must describe nothing.
func NewForeignFamily(name, help string, counter bool) *Family {
	return &Family{desc: prometheus.NewDesc(name, help, nil, nil), name: name, help: help, counter: counter}
}

// NewGPUFamily describes a metric that has the labels of [Of], and more.
func NewGPUFamily(name, help string, more ...string) *Family {
	return NewFamily(name, help, append([]string{"gpu", "uuid"}, more...)...)
}

// Describe sends the descriptions of families.
func Describe(out chan<- *prometheus.Desc, families ...*Family) {
	for _, f := range families {
		out <- f.desc
	}
}

// Labels are label pairs, which any number of series may share.
type Labels []*dto.LabelPair

// With returns l and more pairs, given as name, value, name, value. Bytes that are not UTF-8 are replaced.
func (l Labels) With(namesAndValues ...string) Labels {
	l = slices.Grow(slices.Clip(l), len(namesAndValues)/2)
	texts, pairs := slices.Clone(namesAndValues), make([]dto.LabelPair, len(namesAndValues)/2)
	for i := range pairs {
		texts[2*i+1] = strings.ToValidUTF8(texts[2*i+1], "\uFFFD")
		pairs[i].Name, pairs[i].Value = &texts[2*i], &texts[2*i+1]
		l = append(l, &pairs[i])
	}
	return l
}

// Sorted puts l in the order that a registry wants. It saves sorting labels that many series share.
func (l Labels) Sorted() Labels {
	slices.SortFunc(l, func(a, b *dto.LabelPair) int { return strings.Compare(*a.Name, *b.Name) })
	return l
}

// Pairs returns labels, given as name, value, name, value.
func Pairs(namesAndValues ...string) Labels { return Labels(nil).With(namesAndValues...) }

// Of returns the labels that every series of a GPU has.
func Of(d *gpu.Device) Labels { return Pairs("gpu", d.Index.String(), "uuid", d.UUID) }

// A Writer sends the series of one scrape.
type Writer struct {
	out     chan<- prometheus.Metric
	metrics []metric
	labels  Labels
}

// NewWriter returns a Writer for one call of Collect.
func NewWriter(out chan<- prometheus.Metric) *Writer { return &Writer{out: out} }

// block is how many series are allocated at once.
const block = 64

// Add sends one series, with all the labels given.
func (w *Writer) Add(f *Family, value float64, labels ...Labels) {
	n := 0
	for _, l := range labels {
		n += len(l)
	}
	if len(w.labels) < n {
		w.labels = make(Labels, n+3*block)
	}
	if len(w.metrics) == 0 {
		w.metrics = make([]metric, block)
	}
	m := &w.metrics[0]
	m.family, m.value, m.labels = f, value, w.labels[:0:n]
	w.metrics, w.labels = w.metrics[1:], w.labels[n:]
	for _, l := range labels {
		m.labels = append(m.labels, l...)
	}
	m.labels.Sorted()
	w.out <- m
}

// AddFlag sends 1 for true and 0 for false.
func (w *Writer) AddFlag(f *Family, on bool, labels ...Labels) {
	value := 0.0
	if on {
		value = 1
	}
	w.Add(f, value, labels...)
}

type metric struct {
	family *Family
	labels Labels
	value  float64
}

func (m *metric) Desc() *prometheus.Desc { return m.family.desc }

func (m *metric) Write(out *dto.Metric) error {
	out.Label = m.labels
	if m.family.counter {
		out.Counter = &dto.Counter{Value: &m.value}
	} else {
		out.Gauge = &dto.Gauge{Value: &m.value}
	}
	return nil
}
