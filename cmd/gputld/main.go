// Command gputld exports the state of NVIDIA GPUs to Prometheus.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-kit/log"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	versioncollector "github.com/prometheus/client_golang/prometheus/collectors/version"
	"github.com/prometheus/common/version"
	slogkit "github.com/tjhop/slog-gokit"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/server"
	"github.com/gputl/gputl/internal/upgrade"
)

func main() {
	app, f := newApp()
	if _, err := app.Parse(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "gputld: %v; try --help\n", err)
		os.Exit(2)
	}
	logger := f.newLogger()
	if err := run(f, logger); err != nil {
		logger.Error("cannot run", "err", err)
		os.Exit(1)
	}
}

func (f *flags) newLogger() *slog.Logger {
	newLogger := log.NewLogfmtLogger
	if f.logFormat == "json" {
		newLogger = log.NewJSONLogger
	}
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.logLevel)) // The flag admits only valid ones.
	return slog.New(slogkit.NewGoKitHandler(newLogger(log.NewSyncWriter(os.Stderr)), level))
}

var errUpgraded = errors.New("the driver was upgraded")

func run(f *flags, logger *slog.Logger) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, restart := context.WithCancelCause(ctx)
	defer restart(nil)

	if f.readTimeout <= 0 {
		return errors.New("--read.timeout must be above 0")
	}
	source, err := f.newSource()
	if err != nil {
		return err
	}
	var sockets upgrade.Sockets
	if *f.web.WebSystemdSocket {
		if sockets, err = upgrade.Activated(); err != nil {
			return err
		}
	}
	logger.Info("starting gputld", "version", version.Version, "source", f.source)
	if f.source == "sim" {
		logger.Warn("these GPUs are simulated; no reading comes from hardware")
	}

	sampler := gpu.NewSampler(source, gpu.WithLogger(logger), gpu.WithTimeout(f.readTimeout))
	if f.source == "nvml" {
		watcher := upgrade.Watcher{Sysfs: f.sysfs, Procfs: f.procfs, Mismatch: func() bool {
			err := sampler.Recent(time.Minute).DriverError
			return err != nil && err.Reason == gpu.ReasonVersionMismatch
		}}
		go func() {
			if why := watcher.Wait(ctx); why != "" {
				logger.Info("starting anew to load the new NVML", "reason", why)
				restart(errUpgraded)
			}
		}()
	}

	s := &server.Server{
		Sampler: sampler, Log: logger, Groups: f.groupsOn(), PublicProcesses: *f.groups["process"],
		Collectors: []prometheus.Collector{
			versioncollector.NewCollector("gputld"), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		},
	}
	err = s.Serve(ctx, server.Listeners{Web: f.web, Activated: sockets.Listeners, APIAddress: f.apiAddress})
	if closeErr := sampler.Close(); closeErr != nil {
		logger.Warn("leaving the driver open", "err", closeErr)
	}
	if err == nil && errors.Is(context.Cause(ctx), errUpgraded) {
		return fmt.Errorf("start anew: %w", upgrade.Exec(sockets))
	}
	if err == nil {
		logger.Info("stopped")
	}
	return err
}
