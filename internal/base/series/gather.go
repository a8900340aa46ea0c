package series

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// A Gatherer gathers collectors that send through a [Writer]. Unlike a prometheus.Registry, it neither checks nor
// sorts their series, because the collectors' own tests run a registry's checks. BenchmarkScrape in package
// daemon/httpapi compares the two.
type Gatherer struct {
	// Own are the collectors that send through a Writer.
	Own []prometheus.Collector
	// Others, if set, has further metrics. Their names must differ from those of Own.
	Others prometheus.Gatherer
}

// Gather implements prometheus.Gatherer. With an error, it still returns all that it has.
func (g Gatherer) Gather() ([]*dto.MetricFamily, error) {
	families, err := gatherOwn(g.Own)
	if g.Others != nil {
		others, othersErr := g.Others.Gather()
		families = append(families, others...)
		err = errors.Join(err, othersErr)
	}
	slices.SortFunc(families, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
	return families, err
}

func gatherOwn(collectors []prometheus.Collector) ([]*dto.MetricFamily, error) {
	// The collectors run side by side, so that they share one read of the GPUs.
	sent := make(chan prometheus.Metric, 4*blockSize)
	panics := make([]error, len(collectors))
	var running sync.WaitGroup
	for i, collector := range collectors {
		running.Go(func() { panics[i] = collectSafely(collector, sent) })
	}
	go func() {
		running.Wait()
		close(sent)
	}()

	byFamily := map[*Family][]*metric{}
	total := 0
	var foreignErr error
	for received := range sent {
		own, ok := received.(*metric)
		if !ok {
			foreignErr = fmt.Errorf("%v is not from a Writer", received.Desc())
			continue
		}
		byFamily[own.family] = append(byFamily[own.family], own)
		total++
	}
	return encode(byFamily, total), errors.Join(errors.Join(panics...), foreignErr)
}

// collectSafely turns a collector's panic into an error, so that the others are still served.
func collectSafely(collector prometheus.Collector, out chan<- prometheus.Metric) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("collector %T has panicked: %v", collector, cause)
		}
	}()
	collector.Collect(out)
	return nil
}

// encode allocates for all series at once, and gives each family its share.
func encode(byFamily map[*Family][]*metric, total int) []*dto.MetricFamily {
	families := make([]*dto.MetricFamily, 0, len(byFamily))
	encoded := make([]dto.Metric, total)
	pointers := make([]*dto.Metric, total)
	next := 0
	for family, metrics := range byFamily {
		first := next
		for _, m := range metrics {
			_ = m.Write(&encoded[next]) // It cannot fail.
			pointers[next] = &encoded[next]
			next++
		}
		kind := dto.MetricType_GAUGE
		if family.counter {
			kind = dto.MetricType_COUNTER
		}
		families = append(families, &dto.MetricFamily{
			Name:   &family.name,
			Help:   &family.help,
			Type:   &kind,
			Metric: slices.Clip(pointers[first:next]),
		})
	}
	return families
}
