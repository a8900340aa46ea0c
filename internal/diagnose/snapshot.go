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
	driver.Source = smireport.SourceName
	driver.Saved = true
	if len(gpus) == 0 {
		saysWhyNoGPUs := paste.DriverError != nil || paste.Attached == gpu.Some(0)
		if !saysWhyNoGPUs {
			return nil
		}
		return &gpu.Snapshot{Driver: driver, DriverError: paste.DriverError}
	}

	// The readings go through a Sampler, which drops impossible values. It needs an index for each GPU.
	report := &smireport.Report{Driver: driver}
	for i, g := range gpus {
		g.Device.Index = gpu.Some(i)
		report.GPUs = append(report.GPUs, g.Entry)
	}
	snapshot := *readOnce(report, time.Minute)
	snapshot.DriverError = paste.DriverError
	snapshot.GPUs = slices.Clone(snapshot.GPUs)
	// The true indexes are put back, also into the ids that the Sampler made from the others.
	for i := range snapshot.GPUs {
		g := &snapshot.GPUs[i]
		g.Index = gpus[i].Device.Index
		if !strings.HasPrefix(g.UUID, "index:") {
			continue
		}
		if g.Index.Present() {
			g.UUID = "index:" + g.Index.String()
		} else {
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
