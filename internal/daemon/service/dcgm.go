package service

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/gputl/gputl/collector/dcgm"
)

func (f *Flags) exportsDCGM() bool { return f.DCGM || f.DCGMOnly || f.DCGMCounters != "" }

func (f *Flags) dcgmOptions(logger *slog.Logger) ([]dcgm.Option, error) {
	var options []dcgm.Option
	switch f.DCGMHostname {
	case "both":
		// This is the collector's default.
	case "none":
		options = append(options, dcgm.WithHostnameLabels())
	default:
		options = append(options, dcgm.WithHostnameLabels(f.DCGMHostname))
	}
	if f.DCGMCounters == "" {
		return options, nil
	}
	file, err := os.Open(f.DCGMCounters)
	if err != nil {
		return nil, fmt.Errorf("--dcgm.counters: %w", err)
	}
	defer func() { _ = file.Close() }()
	counters, err := dcgm.ParseCounters(file)
	if err != nil {
		return nil, fmt.Errorf("--dcgm.counters: %s: %w", f.DCGMCounters, err)
	}
	for _, warning := range counters.Warnings() {
		logger.Warn(warning, "file", f.DCGMCounters)
	}
	return append(options, dcgm.WithCounters(counters)), nil
}
