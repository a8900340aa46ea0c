package smi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/smireport"
)

const (
	// runLimit ends a command that hangs, so that a later one gets its chance.
	runLimit = time.Minute
	// listLimit is how long a discovery waits for one run, before it goes on without what that would have said.
	listLimit = 10 * time.Second
)

type live struct {
	command   []string
	listLimit time.Duration
}

// An Option configures the Source of NewSource.
type Option func(*live)

// WithCommand sets the program to run, and any arguments that go before the
// Source's own. No shell is involved. The default is nvidia-smi, from the PATH.
func WithCommand(program string, args ...string) Option {
	return func(l *live) { l.command = append([]string{program}, args...) }
}

// NewSource returns a Source that runs nvidia-smi. It runs it once for each
// GPU in each read, so that a GPU that hangs holds up no other.
func NewSource(options ...Option) gpu.Source {
	l := &live{command: []string{"nvidia-smi"}, listLimit: listLimit}
	for _, option := range options {
		option(l)
	}
	return l
}

func (l *live) Discover(ctx context.Context) (gpu.Inventory, error) {
	r, err := l.run(ctx, l.listLimit)
	// One GPU that hangs holds up the whole report, and older drivers print nothing of the others once one is lost.
	if timedOut(err) || err == nil && len(r.GPUs) > 0 && !r.AnyAnswered() {
		if probed := l.probe(ctx); probed.AnyAnswered() {
			r, err = probed, nil
		}
	}
	if err != nil {
		return gpu.Inventory{Driver: gpu.Driver{Source: smireport.SourceName}}, err
	}
	r.Driver.HidesProcesses = true // Nothing says where the command runs, or what it may see there.
	return r.Discover(ctx)
}

func timedOut(err error) bool {
	var driverErr *gpu.DriverError
	return errors.As(err, &driverErr) && driverErr.Reason == gpu.ReasonTimeout
}

// probe looks for GPUs one by one. It gives up after three in a row that hang.
func (l *live) probe(ctx context.Context) *smireport.Report {
	found := &smireport.Report{}
	for index, hung := 0, 0; index < smireport.MaxGPUs && hung < 3; index++ {
		r, err := l.run(ctx, l.listLimit, "-i", strconv.Itoa(index))
		if timedOut(err) {
			hung++
			found.GPUs = append(found.GPUs, smireport.Entry{Device: gpu.Device{Index: gpu.Some(index)}, Err: err})
			continue
		}
		if hung = 0; err != nil || len(r.GPUs) == 0 {
			break
		}
		if r.AnyAnswered() {
			found.Driver = r.Driver
		}
		r.GPUs[0].Device.Index = gpu.Some(index)
		_ = found.Add(r.GPUs[0]) // One machine cannot have two GPUs at an address.
	}
	return found
}

func (l *live) Read(ctx context.Context, device gpu.Device) (gpu.Readings, error) {
	r, err := l.run(ctx, runLimit, "-i", cmp.Or(device.PCIBusID, device.Index.String()))
	if err != nil {
		return gpu.Readings{}, err
	}
	if device.PCIBusID == "" && len(r.GPUs) == 1 {
		device = r.GPUs[0].Device // It was asked for by index.
	}
	return r.Read(ctx, device)
}

func (*live) Close() error { return nil }

func (l *live) run(ctx context.Context, limit time.Duration, args ...string) (*smireport.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, l.command[0], slices.Concat(l.command[1:], []string{"-q", "-x"}, args)...)
	cmd.WaitDelay = time.Second // A child of the command may hold its output open.
	var stdout, stderr capped
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	runErr := cmd.Run()

	fail := func(reason gpu.DriverReason, cause any) error {
		return &gpu.DriverError{Reason: reason, Message: fmt.Sprintf("run %s: %v", l.command[0], cause)}
	}
	switch {
	case errors.Is(runErr, exec.ErrNotFound), errors.Is(runErr, fs.ErrNotExist):
		return nil, fail(gpu.ReasonLibraryNotFound, "not found; install the NVIDIA driver, or name the command's path")
	case errors.Is(runErr, fs.ErrPermission):
		return nil, fail(gpu.ReasonNoPermission, runErr)
	case ctx.Err() != nil:
		return nil, fail(gpu.ReasonTimeout, "no answer in time")
	}
	// The exit status says little: it is not 0 when one GPU of eight is lost.
	r, err := smireport.Parse(bytes.NewReader(slices.Concat(stderr.data, []byte("\n"), stdout.data)))
	var driverErr *gpu.DriverError
	switch {
	case err == nil:
		return r, nil
	case errors.Is(err, smireport.ErrNoDevices):
		return &smireport.Report{Driver: gpu.Driver{Source: smireport.SourceName}}, nil
	case errors.As(err, &driverErr):
		return nil, fail(driverErr.Reason, driverErr)
	case runErr != nil:
		said, _, _ := strings.Cut(strings.TrimSpace(string(stderr.data)+string(stdout.data)), "\n")
		return nil, fmt.Errorf("run %s: %w: %.200q", l.command[0], runErr, said)
	}
	return nil, fmt.Errorf("run %s: %w", l.command[0], err)
}

// capped keeps enough of a command's output for parse to tell that it is too long.
type capped struct{ data []byte }

func (c *capped) Write(p []byte) (int, error) {
	c.data = append(c.data, p[:min(len(p), smireport.MaxBytes+1-len(c.data))]...)
	return len(p), nil
}
