// Package smi reads GPUs from the output of "nvidia-smi -q", as text or as XML
// (-x), for drivers 418 to 610: from a saved report, or by running the command.
//
// A report has no energy, NVLink, activity or Xid events, and does not name MIG instances.
package smi

import (
	"fmt"
	"io"
	"os"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/smireport"
)

// ErrNotAReport is the error for text that holds no report, nor any part of one.
var ErrNotAReport = smireport.ErrNotAReport

// Open returns a Source that serves the report in a file. See [Parse].
func Open(path string) (gpu.Source, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	source, err := Parse(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return source, nil
}

// Parse returns a Source that serves one saved report, of up to 32 MiB, unchanged for ever.
// The report may be in UTF-8, or in UTF-16 with a byte order mark.
// It may have other text above and below it, and may have lost its indentation.
func Parse(r io.Reader) (gpu.Source, error) {
	report, err := smireport.Parse(r)
	if err != nil {
		return nil, err
	}
	report.Driver.Saved = true
	return report, nil
}
