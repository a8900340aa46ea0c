package smi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/smireport"
)

// query runs "nvidia-smi -q -x" with more arguments, and parses its output.
func (l *live) query(ctx context.Context, timeout time.Duration, args ...string) (*smireport.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var stdout, stderr cappedBuffer
	cmd := exec.CommandContext(ctx, l.program, slices.Concat(l.args, []string{"-q", "-x"}, args)...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second // A child of the command may hold its output open.
	runErr := cmd.Run()

	switch {
	case errors.Is(runErr, exec.ErrNotFound), errors.Is(runErr, fs.ErrNotExist):
		const message = "not found; install the NVIDIA driver, or name the command's path"
		return nil, l.driverError(gpu.ReasonLibraryNotFound, message)
	case errors.Is(runErr, fs.ErrPermission):
		return nil, l.driverError(gpu.ReasonNoPermission, runErr.Error())
	case ctx.Err() != nil:
		return nil, l.driverError(gpu.ReasonTimeout, "no answer in time")
	}
	return l.parseOutput(stdout.data, stderr.data, runErr)
}

// parseOutput goes by the output first. The exit status says little, since it is not 0 when one GPU of eight is lost.
func (l *live) parseOutput(stdout, stderr []byte, runErr error) (*smireport.Report, error) {
	output := slices.Concat(stderr, []byte("\n"), stdout)
	report, err := smireport.Parse(bytes.NewReader(output))
	var driverErr *gpu.DriverError
	switch {
	case err == nil:
		return report, nil
	case errors.Is(err, smireport.ErrNoDevices):
		return &smireport.Report{Driver: gpu.Driver{Source: smireport.SourceName}}, nil
	case errors.As(err, &driverErr):
		return nil, l.driverError(driverErr.Reason, driverErr.Error())
	case runErr != nil:
		firstLine, _, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
		return nil, fmt.Errorf("run %s: %w: %.200q", l.program, runErr, firstLine)
	}
	return nil, fmt.Errorf("run %s: %w", l.program, err)
}

func (l *live) driverError(reason gpu.DriverReason, message string) error {
	return &gpu.DriverError{Reason: reason, Message: fmt.Sprintf("run %s: %s", l.program, message)}
}

// A cappedBuffer keeps just enough of a command's output for the parser to tell that it is too long.
type cappedBuffer struct{ data []byte }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	room := smireport.MaxBytes + 1 - len(b.data)
	b.data = append(b.data, p[:min(len(p), room)]...)
	return len(p), nil
}
