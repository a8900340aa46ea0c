// Command embed shows how to add gputl's GPU metrics to an exporter of your own.
package main

import (
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gputl/gputl/collector"
	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/collector/nvidia"
	"github.com/gputl/gputl/collector/sim"
)

func main() {
	address := flag.String("listen", "127.0.0.1:9101", "address to serve /metrics on")
	simulate := flag.Bool("sim", false, "use simulated GPUs")
	flag.Parse()
	log.Fatal(run(*address, *simulate))
}

func run(address string, simulate bool) error {
	source, err := newSource(simulate)
	if err != nil {
		return err
	}
	sampler := gpu.NewSampler(source)
	defer func() { _ = sampler.Close() }()

	registry := prometheus.NewRegistry()
	registry.MustRegister(collector.New(sampler))

	// The exporter's own metrics can use the readings too. Within a scrape they cost no second read.
	registry.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "myapp_idle_gpus", Help: "GPUs that are up and have no process."},
		func() float64 { return countIdle(sampler.Snapshot()) },
	))

	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	log.Printf("serving http://%s/metrics", address)
	server := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	return server.ListenAndServe()
}

func newSource(simulate bool) (gpu.Source, error) {
	if simulate {
		return sim.NewSource()
	}
	return nvidia.NewSource(), nil
}

func countIdle(snapshot *gpu.Snapshot) float64 {
	idle := 0.0
	for _, g := range snapshot.GPUs {
		if processes, known := g.Readings.Processes.Get(); known && len(processes) == 0 {
			idle++
		}
	}
	return idle
}
