// Command gputld exports the state of NVIDIA GPUs to Prometheus.
package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/go-kit/log"
	slogkit "github.com/tjhop/slog-gokit"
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
