package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/gputl/gputl/collector/dcgm"
)

// dcgmOptions returns nil if dcgm-exporter's names are off.
func (f *flags) dcgmOptions(logger *slog.Logger) ([]dcgm.Option, error) {
	if !f.dcgm && !f.dcgmOnly && f.dcgmCounters == "" {
		return nil, nil
	}
	options := []dcgm.Option{}
	switch f.dcgmHostname {
	case "both":
	case "none":
		options = append(options, dcgm.WithHostnameLabels())
	default:
		options = append(options, dcgm.WithHostnameLabels(f.dcgmHostname))
	}
	if f.dcgmCounters == "" {
		return options, nil
	}
	file, err := os.Open(f.dcgmCounters)
	if err != nil {
		return nil, fmt.Errorf("--dcgm.counters: %w", err)
	}
	defer func() { _ = file.Close() }()
	counters, err := dcgm.ParseCounters(file)
	if err != nil {
		return nil, fmt.Errorf("--dcgm.counters: %s: %w", f.dcgmCounters, err)
	}
	for _, warning := range counters.Warnings() {
		logger.Warn(warning, "file", f.dcgmCounters)
	}
	return append(options, dcgm.WithCounters(counters)), nil
}
