// Package kmsg gives the events in the kernel log: Xids, SXids and the faults that have neither. Unlike NVML's,
// they name the process that was hit, have sub-codes, and go back to the boot.
//
//	log := kmsg.Follow("/dev/kmsg")
//	sampler.Watch(log)
//	prometheus.MustRegister(log)
package kmsg

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gputl/gputl/collector/gpu"
	"github.com/gputl/gputl/internal/base/series"
	"github.com/gputl/gputl/internal/base/wait"
)

// retryEvery is how often a log that cannot be read is tried again.
const retryEvery = time.Second

// A Follower is a [gpu.EventSource] over a log, and a [prometheus.Collector] of how well that goes.
type Follower struct {
	path, procfs string
	log          *slog.Logger
	trusted      bool

	// trouble is why the log cannot be read, "" if it can, and nil before the first try.
	trouble  atomic.Pointer[string]
	overruns atomic.Uint64
	// inBacklog is true while lines are being read that were there when the log was opened.
	inBacklog atomic.Bool
	// last is the place of the last event, so that none is given twice when the log is opened again.
	last gpu.LogPlace

	up, why, lost *series.Family
}

// An Option configures a Follower.
type Option func(*Follower)

// WithProcfs sets where /proc is mounted. It tells when this boot began.
func WithProcfs(path string) Option { return func(f *Follower) { f.procfs = path } }

// WithLogger logs when the log cannot be read. By default nothing is logged.
func WithLogger(log *slog.Logger) Option { return func(f *Follower) { f.log = log } }

// WithTrustedFile says that no user can put a line in the file. Its lines then count as those of /dev/kmsg do.
// By default they have the origin [gpu.OriginLog], unless they have the kernel's facility.
func WithTrustedFile(trusted bool) Option { return func(f *Follower) { f.trusted = trusted } }

// Follow returns a Follower of /dev/kmsg, or of any file that kernel lines are
// added to. It reads from the start, and goes on across overruns and rotation.
func Follow(path string, options ...Option) *Follower {
	f := &Follower{
		path: path, procfs: "/proc", log: slog.New(slog.DiscardHandler),
		up:   series.NewFamily("gpu_kernel_log_up", "Whether the kernel log is being read."),
		why:  series.NewFamily("gpu_kernel_log_error", "Why the kernel log cannot be read, in the label: no_permission, not_found or other.", "reason"),
		lost: series.NewFamily("gpu_kernel_log_overruns_total", "Times that the kernel overwrote lines before they were read."),
	}
	for _, option := range options {
		option(f)
	}
	return f
}

// WatchEvents implements [gpu.EventSource]. It keeps trying a log that cannot be read, and so returns only when ctx ends.
func (f *Follower) WatchEvents(ctx context.Context, emit func(gpu.Event)) error {
	for rotated := false; ctx.Err() == nil; {
		err := f.read(ctx, emit, mode{follow: true, allNew: rotated})
		if rotated = err == nil; err != nil && ctx.Err() == nil {
			f.setTrouble(err)
			wait.For(ctx, retryEvery)
		}
	}
	return nil
}

// ReadBacklog gives the events that are in the log now, and returns. It must not overlap WatchEvents.
func (f *Follower) ReadBacklog(ctx context.Context, emit func(gpu.Event)) error {
	return f.read(ctx, emit, mode{})
}

// CatchingUp reports whether the log has not been tried yet, or still has lines from before it was opened.
func (f *Follower) CatchingUp() bool { return f.trouble.Load() == nil || f.inBacklog.Load() }

func (f *Follower) setTrouble(err error) {
	reason := "other"
	switch {
	case err == nil:
		reason = ""
	case errors.Is(err, fs.ErrPermission):
		reason = "no_permission"
	case errors.Is(err, fs.ErrNotExist):
		reason = "not_found"
	}
	if before := f.trouble.Swap(&reason); err != nil && (before == nil || *before != reason) {
		f.log.Warn("cannot read the kernel log, so only the driver's own events are seen", "err", err)
	}
}

// Describe implements [prometheus.Collector].
func (f *Follower) Describe(out chan<- *prometheus.Desc) { series.Describe(out, f.up, f.why, f.lost) }

// Collect implements [prometheus.Collector].
func (f *Follower) Collect(out chan<- prometheus.Metric) {
	w := series.NewWriter(out)
	w.Add(f.lost, float64(f.overruns.Load()))
	if reason := f.trouble.Load(); reason != nil {
		if w.AddFlag(f.up, *reason == ""); *reason != "" {
			w.Add(f.why, 1, series.Pairs("reason", *reason))
		}
	}
}
