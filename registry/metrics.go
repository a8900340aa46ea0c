package registry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/internal/base/series"
	"github.com/gputl/gputl/internal/base/store"
)

type metrics struct{ info, tag, storeError *series.Family }

func newMetrics() metrics {
	return metrics{
		info: series.NewGPUFamily("gpu_registration_info",
			"1 for each registered GPU. The labels hold its name and pool.", "name", "pool"),
		tag: series.NewGPUFamily("gpu_registration_tag",
			"1 for each tag of a registered GPU. The tag label holds the tag.", "tag"),
		storeError: series.NewFamily("gpu_registration_store_error",
			"1 if registrations cannot be read or stored. The reason label says why: "+
				"corrupt, newer_version, locked, disk_full, no_permission or other.", "reason"),
	}
}

// Describe implements prometheus.Collector.
func (r *Registry) Describe(out chan<- *prometheus.Desc) {
	series.Describe(out, r.metrics.info, r.metrics.tag, r.metrics.storeError)
}

// Collect implements prometheus.Collector. A registered GPU that is absent has its series too.
func (r *Registry) Collect(out chan<- prometheus.Metric) {
	w := series.NewWriter(out)
	snapshot := r.source.Snapshot()
	for _, entry := range r.Registered(snapshot) {
		device := &entry.Device
		if g := snapshot.Find(device.UUID); g != nil {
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
