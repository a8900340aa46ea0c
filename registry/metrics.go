package registry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/internal/base/series"
	"github.com/gputl/gputl/internal/base/store"
)

type metrics struct{ info, tag, storeError *series.Family }

func newMetrics() metrics {
	return metrics{
		info:       series.NewGPUFamily("gpu_registration_info", "The name and pool that the GPU is registered with, in the labels.", "name", "pool"),
		tag:        series.NewGPUFamily("gpu_registration_tag", "A tag that the GPU is registered with, in the label.", "tag"),
		storeError: series.NewFamily("gpu_registration_store_error", "Why registrations cannot be read or stored, in the label, as for gpu_health_store_error.", "reason"),
	}
}

// Describe implements prometheus.Collector.
func (r *Registry) Describe(out chan<- *prometheus.Desc) {
	series.Describe(out, r.metrics.info, r.metrics.tag, r.metrics.storeError)
}

// Collect implements prometheus.Collector. A registered GPU that is absent has its series too.
func (r *Registry) Collect(out chan<- prometheus.Metric) {
	w, s := series.NewWriter(out), r.source.Snapshot()
	for _, entry := range r.Registered(s) {
		device := &entry.Device
		if g := s.Find(device.UUID); g != nil {
			device = &g.Device
		}
		labels := series.Of(device)
		w.Add(r.metrics.info, 1, labels, series.Pairs("name", entry.Name, "pool", entry.Pool))
		for _, tag := range entry.Tags {
			w.Add(r.metrics.tag, 1, labels, series.Pairs("tag", tag))
		}
	}
	if err := r.StoreError(); err != nil {
		w.Add(r.metrics.storeError, 1, series.Pairs("reason", store.Reason(err)))
	}
}
