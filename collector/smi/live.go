package smi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/smireport"
)

const (
	// readTimeout ends a command that hangs, so that a later one gets its chance.
	readTimeout = time.Minute
	// defaultDiscoverTimeout is how long a discovery waits for one run of the command before it goes on without it.
	defaultDiscoverTimeout = 10 * time.Second
	// maxHungInARow is after how many GPUs in a row that hang a search for GPUs gives up.
	maxHungInARow = 3
)

// live is the Source that runs nvidia-smi.
type live struct {
	program string
	// args go before the Source's own arguments.
	args            []string
	discoverTimeout time.Duration
}

// An Option configures the Source of NewSource.
type Option func(*live)

// WithCommand sets the program to run, and any arguments that go before the
// Source's own. No shell is involved. The default is nvidia-smi, from the PATH.
func WithCommand(program string, args ...string) Option {
	return func(l *live) {
		l.program = program
		l.args = slices.Clone(args)
	}
}

// NewSource returns a Source that runs nvidia-smi. It runs it once for each
// GPU in each read, so that a GPU that hangs holds up no other.
func NewSource(options ...Option) gpu.Source {
	l := &live{program: "nvidia-smi", discoverTimeout: defaultDiscoverTimeout}
	for _, option := range options {
		option(l)
	}
	return l
}

func (l *live) Discover(ctx context.Context) (gpu.Inventory, error) {
	report, err := l.query(ctx, l.discoverTimeout)
	// One GPU that hangs holds up the whole report, and older drivers print nothing of the others once one is lost.
	showsOnlyFailedGPUs := err == nil && len(report.GPUs) > 0 && !report.AnyAnswered()
	if timedOut(err) || showsOnlyFailedGPUs {
		if probed := l.probe(ctx); probed.AnyAnswered() {
			report = probed
			err = nil
		}
	}
	if err != nil {
		return gpu.Inventory{Driver: gpu.Driver{Source: smireport.SourceName}}, err
	}
	report.Driver.HidesProcesses = true // Nothing says where the command runs, or what it may see there.
	return report.Discover(ctx)
}

func timedOut(err error) bool {
	var driverErr *gpu.DriverError
	return errors.As(err, &driverErr) && driverErr.Reason == gpu.ReasonTimeout
}

// probe looks for GPUs one by one, by their indexes.
func (l *live) probe(ctx context.Context) *smireport.Report {
	found := &smireport.Report{}
	hungInARow := 0
	for index := 0; index < smireport.MaxGPUs && hungInARow < maxHungInARow; index++ {
		report, err := l.query(ctx, l.discoverTimeout, "-i", strconv.Itoa(index))
		if timedOut(err) {
			hungInARow++
			found.GPUs = append(found.GPUs, smireport.Entry{Device: gpu.Device{Index: gpu.Some(index)}, Err: err})
			continue
		}
		if err != nil || len(report.GPUs) == 0 {
			break
		}
		hungInARow = 0
		if report.AnyAnswered() {
			found.Driver = report.Driver
		}
		entry := report.GPUs[0]
		entry.Device.Index = gpu.Some(index)
		_ = found.Add(entry) // Add fails only for two GPUs at one address, which one machine cannot have.
	}
	return found
}

func (l *live) Read(ctx context.Context, device gpu.Device) (gpu.Readings, error) {
	id := cmp.Or(device.PCIBusID, device.Index.String())
	report, err := l.query(ctx, readTimeout, "-i", id)
	if err != nil {
		return gpu.Readings{}, err
	}
	askedByIndex := device.PCIBusID == ""
	if askedByIndex && len(report.GPUs) == 1 {
		device = report.GPUs[0].Device
	}
	return report.Read(ctx, device)
}

func (*live) Close() error { return nil }
