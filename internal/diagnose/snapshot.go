package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/smireport"
)

// snapshotOf returns what nvidia-smi said, with the GPUs in the same order, or nil if it said nothing.
func snapshotOf(paste *smireport.Paste, gpus []smireport.PastedGPU) *gpu.Snapshot {
	driver := paste.Driver
	driver.Source, driver.Saved = smireport.SourceName, true
	if len(gpus) == 0 {
		if paste.DriverError == nil && paste.Attached != gpu.Some(0) {
			return nil
		}
		return &gpu.Snapshot{Driver: driver, DriverError: paste.DriverError}
	}

	// A Sampler drops impossible values, and needs an index for each GPU.
	report := &smireport.Report{Driver: driver}
	for i, g := range gpus {
		g.Device.Index = gpu.Some(i)
		report.GPUs = append(report.GPUs, g.Entry)
	}
	snapshot := *readOnce(report, time.Minute)
	snapshot.DriverError, snapshot.GPUs = paste.DriverError, slices.Clone(snapshot.GPUs)
	for i := range snapshot.GPUs {
		g := &snapshot.GPUs[i]
		g.Index = gpus[i].Device.Index
		switch {
		case !strings.HasPrefix(g.UUID, "index:"):
		case g.Index.Present():
			g.UUID = "index:" + g.Index.String()
		default:
			g.UUID = fmt.Sprint("index:?", i)
		}
	}
	return &snapshot
}

func readOnce(source gpu.Source, timeout time.Duration) *gpu.Snapshot {
	sampler := gpu.NewSampler(source, gpu.WithTimeout(timeout))
	defer func() { _ = sampler.Close() }() // A stuck command has been killed, and there is no more to be done.
	return sampler.Snapshot()
}
