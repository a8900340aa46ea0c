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

// A Gatherer gathers collectors that send through a [Writer]. Their tests run a registry's
// checks on them, which would take a sixth of each scrape's time, so it leaves those out.
type Gatherer struct {
	Own []prometheus.Collector
	// Others, if set, has metrics of other names.
	Others prometheus.Gatherer
}

// Gather implements prometheus.Gatherer. With an error, it still returns all that it has.
func (g Gatherer) Gather() (families []*dto.MetricFamily, err error) {
	// They run side by side, so that they share one read of the GPUs.
	sent, failures := make(chan prometheus.Metric, 4*block), make([]error, len(g.Own))
	var running sync.WaitGroup
	for i, c := range g.Own {
		running.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					failures[i] = fmt.Errorf("collector %T has panicked: %v", c, cause)
				}
			}()
			c.Collect(sent)
		})
	}
	go func() {
		running.Wait()
		close(sent)
	}()

	byFamily, total := map[*Family][]*metric{}, 0
	for m := range sent {
		if own, ok := m.(*metric); ok {
			byFamily[own.family] = append(byFamily[own.family], own)
			total++
		} else {
			err = fmt.Errorf("%v is not from a Writer", m.Desc())
		}
	}
	families = encode(byFamily, total)
	if g.Others != nil {
		others, err := g.Others.Gather()
		families, failures = append(families, others...), append(failures, err)
	}
	slices.SortFunc(families, func(a, b *dto.MetricFamily) int { return strings.Compare(a.GetName(), b.GetName()) })
	return families, errors.Join(append(failures, err)...)
}

func encode(byFamily map[*Family][]*metric, total int) []*dto.MetricFamily {
	families, all, pointers := make([]*dto.MetricFamily, 0, len(byFamily)), make([]dto.Metric, total), make([]*dto.Metric, total)
	for f, metrics := range byFamily {
		kind, n := dto.MetricType_GAUGE, len(metrics)
		if f.counter {
			kind = dto.MetricType_COUNTER
		}
		for i, m := range metrics {
			_ = m.Write(&all[i]) // It cannot fail.
			pointers[i] = &all[i]
		}
		families = append(families, &dto.MetricFamily{Name: &f.name, Help: &f.help, Type: &kind, Metric: pointers[:n:n]})
		all, pointers = all[n:], pointers[n:]
	}
	return families
}
